// Kernels that only move elements.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace spool::internal {
namespace {

// Writes `part` into the output along the op's axis, from `start` and at every `step`th entry.
void Place(const CpuKernelCall& call, const StridedHandle& part, int64_t start, int64_t step) {
  if (part.size() == 0) return;
  const int64_t axis = call.attr(attr::kAxis);
  const AroundAxis whole(call.output().shape(), axis);
  const int64_t entries = part.shape()[axis];
  const int64_t entry_bytes = whole.inner * SizeOf(part.dtype());
  const int64_t entries_per_run = step == 1 ? entries : 1;
  const StridedReader reader(part);
  // A single column would otherwise take a call for each element.
  if (entries * whole.inner == 1 && part.dense()) {
    return CopyElements(entry_bytes, part.data(), entry_bytes, call.out<char>() + start * entry_bytes,
                        whole.size * entry_bytes, whole.outer);
  }
  call.device().ParallelFor(whole.outer, entries * whole.inner, [&](int64_t begin, int64_t end) {
    for (int64_t outer = begin; outer < end; ++outer) {
      for (int64_t entry = 0; entry < entries; entry += entries_per_run) {
        reader.Copy((outer * entries + entry) * whole.inner, entries_per_run * whole.inner,
                    call.out<char>() + (outer * whole.size + start + entry * step) * entry_bytes);
      }
    }
  });
}

}  // namespace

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
  const StridedReader backwards(last, x.dtype(), x.shape(), strides);
  call.device().ParallelFor(x.size(), 1, [&](int64_t begin, int64_t end) {
    backwards.Copy(begin, end - begin, call.out<char>() + begin * width);
  });
  return absl::OkStatus();
}

void CopyUnlessInPlace(const CpuKernelCall& call, int i) {
  if (call.input(i).data() != call.output(i).data()) call.device().CopyInto(call.input(i), call.output(i));
}

absl::Status UpdateSliceKernel(const CpuKernelCall& call) {
  CopyUnlessInPlace(call, 0);
  const StridedHandle& update = call.input(1);
  if (update.size() == 0) return absl::OkStatus();

  const Shape& shape = update.shape();
  Dims strides = call.output().strides();
  int64_t offset = 0;
  // How many elements of the update stay neighbours in the output.
  int64_t run = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    offset += call.attr(attr::kStarts)[axis] * strides[axis];
    strides[axis] *= call.attr(attr::kSteps)[axis];
    if (strides[axis] == run) run *= shape[axis];
  }
  const StridedReader source(update);
  const StridedReader places(call.out<char>() + offset * SizeOf(update.dtype()), update.dtype(), shape, strides);
  call.device().ParallelFor(update.size() / run, run + 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) source.Copy(i * run, run, const_cast<char*>(places.Address(i * run)));
  });
  return absl::OkStatus();
}

absl::Status UnsliceKernel(const CpuKernelCall& call) {
  std::memset(call.output().data(), 0, call.output().size() * SizeOf(call.output().dtype()));
  Place(call, call.input(0), call.attr(attr::kStart), call.attr(attr::kStep));
  return absl::OkStatus();
}

absl::Status ConcatKernel(const CpuKernelCall& call) {
  int64_t start = 0;
  for (int i = 0; i < call.num_inputs(); ++i) {
    Place(call, call.input(i), start, 1);
    start += call.input(i).shape()[call.attr(attr::kAxis)];
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
