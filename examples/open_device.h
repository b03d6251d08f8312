// Turns the value of a --device flag into a device, in a program that may have been built without spool::cuda.
#pragma once

#include <spool/spool.h>

#include <string>

#ifdef SPOOL_HAS_CUDA
#include <spool/devices/cuda.h>
#endif

inline absl::StatusOr<spool::Device> OpenDevice(const std::string& name) {
  const spool::Device device(name);
  if (device.name().starts_with("cuda:")) {
#ifdef SPOOL_HAS_CUDA
    if (const absl::StatusOr<spool::Device> first = spool::EnableCuda(); !first.ok()) return first.status();
#else
    return absl::UnimplementedError("--device: this program was built without the CUDA Toolkit");
#endif
  }
  if (spool::DefaultContext().FindDevice(device) != nullptr) return device;
  return absl::InvalidArgumentError("--device must be cpu, cuda or cuda:N for a GPU that is there, not " + name);
}
