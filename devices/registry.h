// The devices that the process knows by name.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/device.h>
#include <spool/backends/cpu/cpu_context.h>

#include <absl/status/statusor.h>

#include <vector>

namespace spool {

// "cpu:0", and then the others in the order that their names were first added.
std::vector<Device> ListDevices();

// Makes "cpu:1" up to "cpu:<count - 1>" known, and gives all `count`, from "cpu:0". Each new one has memory of its own,
// and uses up to `threads` for one op. Those that are known already stay as they are.
absl::StatusOr<std::vector<Device>> EnableCpus(int count, int threads = 1);

// Makes `device`, which is a CustomDevice or a DeviceContext, known by its name. A custom device is forgotten when it
// is destroyed, and any other must last as long as the process. Adding one again does nothing.
absl::Status AddDevice(AbstractContext& device);

namespace internal {

// Null if there is none. It takes no lock.
AbstractContext* FindKnownDevice(Device device);

void ForgetDevice(const AbstractContext& device);

// False as long as there has only ever been "cpu:0".
bool KnowsOtherDevices();

}  // namespace internal
}  // namespace spool
