// Kernels that only move elements.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace spool::internal {
namespace {

// Writes `part` into the output, at every steps[axis]th entry from starts[axis].
void Place(const CpuKernelCall& call, const StridedHandle& part, const Dims& starts, const Dims& steps) {
  if (part.size() == 0) return;
  Dims strides = call.output().strides();
  int64_t offset = 0;
  for (int axis = 0; axis < strides.size(); ++axis) {
    offset += starts[axis] * strides[axis];
    strides[axis] *= steps[axis];
  }
  CopyStrided(call.device(), part.spec(), part.data(), part.strides(), call.out<char>() + offset * SizeOf(part.dtype()),
              strides);
}

// The same along the op's axis alone.
void PlaceOnAxis(const CpuKernelCall& call, const StridedHandle& part, int64_t start, int64_t step) {
  const int rank = part.shape().size();
  const int64_t axis = call.attr(attr::kAxis);
  Place(call, part, Dims::Filled(rank, 0).With(axis, start), Dims::Filled(rank, 1).With(axis, step));
}

Axes OrderOfLargestInput(CpuKernelCall::Arrays inputs, Attrs, const Shape&) {
  return OrderOf(*std::ranges::max(inputs, {}, [](const StridedHandle* input) {
    return IsBroadcast(input->shape(), input->strides()) ? 0 : input->size();
  }));
}

}  // namespace

constinit const KernelLayout kLikeLargestInput{OrderOfLargestInput};

absl::Status CastKernel(const CpuKernelCall& call) {
  call.device().CopyInto(call.input(0), call.output());
  return absl::OkStatus();
}

absl::Status IotaKernel(const CpuKernelCall& call) {
  std::iota(call.out<int64_t>(), call.out<int64_t>() + call.output().size(), int64_t{0});
  return absl::OkStatus();
}

absl::Status FlipKernel(const CpuKernelCall& call) {
  const StridedHandle& x = call.input(0);
  const int64_t width = SizeOf(x.dtype());
  const char* last = call.in<char>(0);
  Dims strides = x.strides();
  for (const int64_t axis : call.attr(attr::kAxes)) {
    last += (x.shape()[axis] - 1) * strides[axis] * width;
    strides[axis] = -strides[axis];
  }
  CopyStrided(call.device(), x.spec(), last, strides, call.output().data(), call.output().strides());
  return absl::OkStatus();
}

void CopyUnlessInPlace(const CpuKernelCall& call, int i) {
  if (call.input(i).data() != call.output(i).data()) call.device().CopyInto(call.input(i), call.output(i));
}

absl::Status UpdateSliceKernel(const CpuKernelCall& call) {
  CopyUnlessInPlace(call, 0);
  Place(call, call.input(1), call.attr(attr::kStarts), call.attr(attr::kSteps));
  return absl::OkStatus();
}

absl::Status UnsliceKernel(const CpuKernelCall& call) {
  std::memset(call.output().data(), 0, call.output().size() * SizeOf(call.output().dtype()));
  PlaceOnAxis(call, call.input(0), call.attr(attr::kStart), call.attr(attr::kStep));
  return absl::OkStatus();
}

absl::Status ConcatKernel(const CpuKernelCall& call) {
  int64_t start = 0;
  for (int i = 0; i < call.num_inputs(); ++i) {
    PlaceOnAxis(call, call.input(i), start, 1);
    start += call.input(i).shape()[call.attr(attr::kAxis)];
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
