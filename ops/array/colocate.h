// Brings the inputs of an op onto one device, where that is allowed.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

inline bool HasInputsOnSeveralDevices(const AbstractOperation& op) {
  Device first;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Device device = op.input(i).device();
    if (!first) first = device;
    if (device && device != first) return true;
  }
  return false;
}

// The device that an op such as ToDevice names for its results, or none. Such an op takes its inputs from anywhere.
Device NamedDevice(Attrs attrs);

// Replaces the inputs that are elsewhere with copies, made by ToDevice in the op's own context, so that derivatives and
// traces see them. Gives the error, or an undefined tensor.
Tensor CopyInputsTogether(AbstractOperation& op);

inline Tensor Colocate(AbstractOperation& op) {
  return op.num_inputs() > 1 && HasInputsOnSeveralDevices(op) ? CopyInputsTogether(op) : Tensor();
}

// The error for an input that is not on `device`, where its op runs.
absl::Status IsElsewhere(const Tensor& input, Device device);

}  // namespace spool::internal
