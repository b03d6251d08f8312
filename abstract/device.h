// Device: the name of a place where tensors are stored and ops run.
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

namespace spool {

// One pointer, which is as quick to copy and to compare. Naming a device does not check that it exists.
class Device {
 public:
  // No device. That is where errors and C++ scalars are.
  constexpr Device() = default;
  // Such as "cuda:1". A name without a number stands for number 0, and an empty one for no device.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  // "cpu:0", which every process has.
  static constexpr Device Cpu() {
    Device cpu;
    cpu.name_ = kCpuName;
    return cpu;
  }

  // Whether it is any device.
  constexpr explicit operator bool() const { return name_ != nullptr; }
  // Such as "cuda:1". Empty for no device.
  std::string_view name() const { return name_ != nullptr ? name_ : ""; }

  friend constexpr bool operator==(Device a, Device b) { return a.name_ == b.name_; }

 private:
  static constexpr char kCpuName[] = "cpu:0";

  // Each name is stored once, for the life of the process.
  const char* name_ = nullptr;
};

// Writes its name.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace spool
