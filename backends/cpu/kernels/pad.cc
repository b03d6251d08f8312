// Padding of every mode and axis in one pass, a row of the result at a time.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/base/small_vector.h>
#include <spool/ops/attributes.h>
#include <spool/ops/rearrange.h>

#include <algorithm>
#include <cstring>

namespace spool::internal {
namespace {

struct PaddedAxis {
  // The entry of the input that one of the result comes from, or -1 for the constant.
  int64_t SourceOf(int64_t entry, PadMode mode) const {
    const int64_t source = entry - before;
    if (source >= 0 && source < size) return source;
    switch (mode) {
      case PadMode::kConstant: break;
      case PadMode::kReflect: return source < 0 ? -source : 2 * (size - 1) - source;
      case PadMode::kReplicate: return source < 0 ? 0 : size - 1;
      case PadMode::kCircular: {
        const int64_t kept = size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
        return source < 0 ? source + kept : source - kept;
      }
    }
    return -1;
  }
  int64_t padded() const { return before + size + after; }

  int64_t size;
  int64_t before;
  int64_t after;
  // In the input, in elements.
  int64_t stride;
};

// T is any type of the elements' size. The axes are innermost first, and each entry of the first is `run` elements.
template <class T>
void PadRows(const CpuKernelCall& call, absl::Span<const PaddedAxis> axes, int64_t run) {
  const auto mode = static_cast<PadMode>(call.attr(attr::kMode));
  const PaddedAxis row = axes[0];
  const int64_t length = row.padded();
  const int64_t first = std::clamp<int64_t>(row.before, 0, length);
  const int64_t end = std::clamp<int64_t>(row.before + row.size, first, length);
  T value;
  std::memcpy(&value, call.input(1).data(), sizeof(T));
  // For each entry of the margins: where it is, and where it comes from.
  PooledVector<std::pair<int64_t, int64_t>> margins;
  for (int64_t entry = 0; entry < length; ++entry) {
    if (entry == first) entry = end;
    if (entry < length) margins.emplace_back(entry * run, row.SourceOf(entry, mode) * run);
  }
  const auto write_row = [=, &margins](const T* in, T* out) {
    if (end > first) std::memcpy(out + first * run, in + (first - row.before) * run, (end - first) * run * sizeof(T));
    for (const auto& [to, from] : margins) {
      if (run == 1) {
        out[to] = from < 0 ? value : in[from];
      } else {
        from < 0 ? std::fill_n(out + to, run, value) : std::copy_n(in + from, run, out + to);
      }
    }
  };

  const PaddedAxis column = axes[1];
  const int64_t matrix_size = column.padded() * length * run;
  call.device().ParallelFor(call.output().size() / matrix_size, matrix_size, [&](int64_t begin, int64_t last) {
    for (int64_t matrix = begin; matrix < last; ++matrix) {
      const T* in = call.in<T>(0);
      bool inside = true;
      for (int64_t i = 2, rest = matrix; i < std::ssize(axes); rest /= axes[i++].padded()) {
        const int64_t source = axes[i].SourceOf(rest % axes[i].padded(), mode);
        inside = inside && source >= 0;
        if (inside) in += source * axes[i].stride;
      }
      T* out = call.out<T>() + matrix * matrix_size;
      for (int64_t entry = 0; entry < column.padded(); ++entry, out += length * run) {
        const int64_t source = column.SourceOf(entry, mode);
        inside&& source >= 0 ? write_row(in + source * column.stride, out)
                             : void(std::fill_n(out, length * run, value));
      }
    }
  });
}

// The kernel finds this order again, so an input that would have to be copied is copied to row-major.
Axes OrderOfPadding(CpuKernelCall::Arrays inputs, Attrs, const Shape& result) {
  const Axes order = OrderOf(*inputs[0]);
  return LiesIn(*inputs[0], order) ? order : Axes::Iota(result.size());
}

}  // namespace

constinit const KernelLayout kPadLayout{.order = OrderOfPadding, .inputs = 1};

absl::Status PadKernel(const CpuKernelCall& call) {
  const StridedHandle& x = call.input(0);
  const Axes order = OrderOfPadding(call.inputs(), call.attrs(), call.output().shape());
  SmallVector<PaddedAxis, kMaxRank + 2> axes;
  int64_t run = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const PaddedAxis axis{x.shape()[order[i]], call.attr(attr::kBefore)[order[i]], call.attr(attr::kAfter)[order[i]],
                          x.strides()[order[i]]};
    if (axis.size == 1 && axis.padded() == 1 && axis.before == 0) continue;
    if (axes.empty() && axis.before == 0 && axis.after == 0) {
      run *= axis.size;
    } else {
      axes.emplace_back(axis);
    }
  }
  while (axes.size() < 2) axes.emplace_back(PaddedAxis{1, 0, 0, 0});
  WithBitsOf(x.dtype(), [&]<class T>(T) { PadRows<T>(call, axes, run); });
  return absl::OkStatus();
}

}  // namespace spool::internal
