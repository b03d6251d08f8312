// Kernels that only move elements.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/array/refusals.h>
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

absl::Status CheckDivisorKernel(const CpuKernelCall& call) {
  const bool has_zero = WithArithmeticType(call.output().dtype(), [&]<class T>(T zero) {
    return std::count(call.in<T>(0), call.in<T>(0) + call.output().size(), zero) > 0;
  });
  return has_zero ? DivisionByZero() : CastKernel(call);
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
