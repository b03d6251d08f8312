// Devices in other processes: rank 0 of a communicator computes on the CPUs and GPUs of the other ranks.
#pragma once

#include <spool/abstract/device.h>
#include <spool/abstract/op_def.h>
#include <spool/devices/communicator.h>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <cstdint>
#include <vector>

namespace spool {

struct ServeOptions {
  // The definitions of your own ops that the client may run here. They are found by name.
  absl::Span<const OpDef* const> ops = {};
};

// For every rank but 0. Offers the CPUs and GPUs that this process knows, and runs the client's ops on this thread. It
// returns OK once rank 0 has dropped `world` or has exited. It fails if rank 0 does not answer for the communicator's
// timeout or sends what no client would, if the communicator is broken, or if it is cancelled.
absl::Status ServeDevices(const Communicator& world, const ServeOptions& options = {});

// For rank 0. Makes the other ranks' devices known, by names such as "rank1/cpu:0", and gives them in the order of
// their ranks. They work for as long as a copy of `world` lasts. A second call gives the same ones.
//
// An op on one is checked, is queued, and gives pending tensors. If its server is lost, all of them carry that error.
absl::StatusOr<std::vector<Device>> ConnectDevices(const Communicator& world);

// What has passed between this process and one server.
struct RemoteTraffic {
  // How often this process has asked for something, and has waited for the answer.
  int64_t round_trips = 0;
  // The sizes of all the messages to the server, and from it.
  int64_t bytes_sent = 0;
  int64_t bytes_received = 0;
};

// For the server that has `device`. All are zero if the device is not remote.
RemoteTraffic TrafficOf(Device device);

}  // namespace spool
