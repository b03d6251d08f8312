// Padding of every mode and axis in one pass, a few rows of the result at a time.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_copy.h>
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
  // A part of each row's margins. The constant comes from -1.
  struct Margin {
    int64_t to, from, count, step;
  };
  PooledVector<Margin> margins;
  for (const auto& [start, stop] : {std::pair<int64_t, int64_t>{0, first}, {end, length}}) {
    // The sources of a margin are evenly spaced.
    const int64_t entries = run == 1 || mode == PadMode::kConstant ? stop - start : 1;
    for (int64_t entry = start; entry < stop; entry += entries) {
      const int64_t from = row.SourceOf(entry, mode);
      margins.push_back(
          {entry * run, from * run, entries * run, entries > 1 ? row.SourceOf(entry + 1, mode) - from : 1});
    }
  }
  const int64_t width = length * run;
  const SimdKernels& simd = call.device().simd();
  const auto write_rows = [&](int64_t rows, const T* in, int64_t stride, T* out) {
    CopyMatrix<T>(simd, rows, (end - first) * run, {in + (first - row.before) * run, stride, 1},
                  {out + first * run, width, 1});
    for (const auto& [to, from, count, step] : margins)
      CopyMatrix<T>(simd, rows, count,
                    from < 0 ? MatrixSide<const T>{&value, 0, 0} : MatrixSide<const T>{in + from, stride, step},
                    {out + to, width, 1});
  };

  const PaddedAxis column = axes[1];
  const int64_t matrix_size = column.padded() * width;
  // So many rows are still in the cache when their margins are written.
  const int64_t band = 2048 / width + 1;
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
      for (int64_t entry = 0, rows = 0; entry < column.padded(); entry += rows) {
        const int64_t source = column.SourceOf(entry, mode);
        rows = source >= 0 && source == entry - column.before
                   ? std::min({band, column.size - source, column.padded() - entry})
                   : 1;
        if (inside && source >= 0) {
          write_rows(rows, in + source * column.stride, column.stride, out + entry * width);
        } else {
          std::fill_n(out + entry * width, rows * width, value);
        }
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
