// Sum, Mean, Max and Min over any axes.
//
// The input is read as [outer, rows, inner], where the rows are all the reduced axes. They are folded pairwise into
// the accumulators of FoldLoops. The order of the additions follows from the input's layout alone, never from the
// threads.
#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/fused_loop.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <limits>

namespace spool::internal {
namespace {

// How many neighbouring results are accumulated together.
constexpr int64_t kWidth = 512;

struct Plan {
  Plan(const Shape& shape, const Axes& axes) {
    int last_reduced = -1;
    for (const int64_t axis : axes) last_reduced = std::max(last_reduced, static_cast<int>(axis));
    const auto append = [&](int axis, int64_t& group) {
      order.push_back(axis);
      group *= shape[axis];
    };
    for (int axis = 0; axis <= last_reduced; ++axis) {
      if (!axes.Contains(axis)) append(axis, outer);
    }
    for (int axis = 0; axis <= last_reduced; ++axis) {
      if (axes.Contains(axis)) append(axis, rows);
    }
    for (int axis = last_reduced + 1; axis < shape.size(); ++axis) append(axis, inner);
  }

  // The input's axes, in the order that they are read in.
  Axes order;
  int64_t outer = 1;
  int64_t rows = 1;
  int64_t inner = 1;
};

template <class Sum>
Sum Identity(Fold fold) {
  using Limits = std::numeric_limits<Sum>;
  if (fold == Fold::kSum) return 0;
  if constexpr (Limits::has_infinity) return fold == Fold::kMin ? Limits::infinity() : -Limits::infinity();
  return fold == Fold::kMin ? Limits::max() : Limits::min();
}

Fold FoldOf(const OpDef& def) {
  return def.id == ops::kMaxId ? Fold::kMax : (def.id == ops::kMinId ? Fold::kMin : Fold::kSum);
}

// Folds rows of `width` adjacent columns. Sum is the accumulators' type, and Open gives a reader of the input.
template <class Sum, class Open>
class Reducer {
 public:
  Reducer(const CpuKernelCall& call, const Plan& plan, const Open& open)
      : plan_(plan),
        reader_(open()),
        dense_(reader_.dense()),
        element_bytes_(SizeOf(call.output().dtype())),
        identity_(Identity<Sum>(FoldOf(call.def()))),
        fold_(call.device().simd().Folding(FoldOf(call.def()), call.output().dtype())),
        merge_(call.device().simd().Folding(FoldOf(call.def()), DTypeOf<Sum>())) {}

  // `start` is the position of the first element of the first row.
  void Run(int64_t start, int64_t rows, int64_t width, Sum* sums) {
    // A single column is spread over many lanes, each of which then gets as few terms as a wide row's would. In f64,
    // sums of f32 have the digits to spare for more.
    if (rows <= (width == 1 ? 2048 : 128) * (element_bytes_ == 8 ? 1 : 32)) return RunInOrder(start, rows, width, sums);
    const int64_t half = rows / 2;
    Sum later[kWidth];
    Run(start, half, width, sums);
    Run(start + half * plan_.inner, rows - half, width, later);
    Merge(later, width, sums);
  }

  void Merge(const Sum* from, int64_t width, Sum* into) const { merge_.columns(from, 1, width, width, into); }

  // For whole rows of at most a tile, that follow each other from `start`.
  void RunRows(int64_t start, int64_t count, Sum* sums) {
    if (dense_ != nullptr) return fold_.rows(dense_ + start * element_bytes_, count, plan_.rows, sums);
    for (int64_t done = 0; done < count;) {
      const int64_t taken = std::min(count - done, kTile / plan_.rows);
      fold_.rows(reader_.Read(start + done * plan_.rows, taken * plan_.rows, &buffer_), taken, plan_.rows, sums + done);
      done += taken;
    }
  }

 private:
  void RunInOrder(int64_t start, int64_t rows, int64_t width, Sum* sums) {
    std::fill_n(sums, width, identity_);
    const int64_t rows_per_read = dense_ != nullptr ? rows : width == plan_.inner ? kTile / width : 1;
    while (rows > 0) {
      int64_t taken = std::min(rows, rows_per_read);
      if (plan_.inner == 1) taken = reader_.Reach(start, taken);
      const void* const in =
          dense_ != nullptr ? dense_ + start * element_bytes_ : reader_.Read(start, taken * width, &buffer_);
      if (plan_.inner == 1) {
        Sum part;
        fold_.rows(in, 1, taken, &part);
        Merge(&part, 1, sums);
      } else {
        fold_.columns(in, taken, width, plan_.inner, sums);
      }
      start += taken * plan_.inner;
      rows -= taken;
    }
  }

  const Plan& plan_;
  std::invoke_result_t<Open> reader_;
  // The input, if it can be read in place.
  const char* dense_;
  int64_t element_bytes_;
  Sum identity_;
  FoldLoops fold_;
  FoldLoops merge_;
  TileBuffer buffer_;
};

template <class Sum>
void Finish(const CpuKernelCall& call, int64_t rows, Sum* sums, int64_t width, int64_t position) {
  if (call.def().id == ops::kMeanId) {
    for (int64_t i = 0; i < width; ++i) sums[i] /= static_cast<Sum>(rows);
  }
  const DType dtype = call.output().dtype();
  void* const out = call.out<char>() + position * SizeOf(dtype);
  if (out != sums) ConvertElements(DTypeOf<Sum>(), sums, dtype, out, width);
}

// With so few results, only the rows can be shared among threads.
template <class Sum, class Open>
void ReduceInParts(const CpuKernelCall& call, const Plan& plan, const Open& open) {
  constexpr int64_t kParts = 8;
  Sum sums[kParts][kWidth];
  call.device().ParallelFor(kParts, plan.rows / kParts * plan.inner, [&](int64_t begin, int64_t end) {
    Reducer<Sum, Open> reducer(call, plan, open);
    for (int64_t part = begin; part < end; ++part) {
      const int64_t first = plan.rows * part / kParts;
      reducer.Run(first * plan.inner, plan.rows * (part + 1) / kParts - first, plan.inner, sums[part]);
    }
  });
  const Reducer<Sum, Open> reducer(call, plan, open);
  for (int64_t part = 1; part < kParts; ++part) reducer.Merge(sums[part], plan.inner, sums[0]);
  Finish(call, plan.rows, sums[0], plan.inner, 0);
}

template <class Sum, class Open>
void ReduceShortRows(const CpuKernelCall& call, const Plan& plan, const Open& open) {
  call.device().ParallelFor(plan.outer, plan.rows + 8, [&](int64_t begin, int64_t end) {
    Reducer<Sum, Open> reducer(call, plan, open);
    Sum sums[kWidth];
    for (int64_t first = begin; first < end; first += kWidth) {
      const int64_t count = std::min(kWidth, end - first);
      reducer.RunRows(first * plan.rows, count, sums);
      Finish(call, plan.rows, sums, count, first);
    }
  });
}

template <class Sum, class Open>
void ReduceInto(const CpuKernelCall& call, const Plan& plan, const Open& open) {
  if (plan.outer == 1 && plan.inner <= kWidth && plan.rows * plan.inner >= 1 << 16) {
    return ReduceInParts<Sum>(call, plan, open);
  }
  if (plan.inner == 1 && plan.rows > 0 && plan.rows <= kTile) return ReduceShortRows<Sum>(call, plan, open);
  const int64_t strips = (plan.inner + kWidth - 1) / kWidth;
  const int64_t cost = plan.rows * std::min(plan.inner, kWidth);
  call.device().ParallelFor(plan.outer * strips, cost, [&](int64_t begin, int64_t end) {
    Reducer<Sum, Open> reducer(call, plan, open);
    Sum wider[kWidth];
    for (int64_t job = begin; job < end; ++job) {
      const int64_t outer = job / strips;
      const int64_t column = job % strips * kWidth;
      const int64_t width = std::min(kWidth, plan.inner - column);
      Sum* const sums = call.output().dtype() == DTypeOf<Sum>() ? call.out<Sum>() + outer * plan.inner + column : wider;
      reducer.Run(outer * plan.rows * plan.inner + column, plan.rows, width, sums);
      Finish(call, plan.rows, sums, width, outer * plan.inner + column);
    }
  });
}

// Reads bools and narrow integers as the i64 that they are summed in.
class WideningReader {
 public:
  WideningReader(const StridedReader& narrow, DType dtype) : narrow_(narrow), dtype_(dtype) {}

  const char* dense() const { return nullptr; }
  int64_t Reach(int64_t position, int64_t limit) const { return narrow_.Reach(position, limit); }
  const void* Read(int64_t position, int64_t count, void* buffer) {
    ConvertElements(dtype_, narrow_.Read(position, count, &buffer_), DType::kI64, buffer, count);
    return buffer;
  }

 private:
  TileBuffer buffer_;
  StridedReader narrow_;
  DType dtype_;
};

template <class Open>
void Reduce(const CpuKernelCall& call, const Plan& plan, const Open& open) {
  if (call.output().dtype() == DType::kF32 && FoldOf(call.def()) != Fold::kSum)
    return ReduceInto<float>(call, plan, open);
  (IsFloating(call.output().dtype()) ? ReduceInto<double, Open> : ReduceInto<int64_t, Open>)(call, plan, open);
}

}  // namespace

absl::Status ReduceKernel(const CpuKernelCall& call) {
  const StridedHandle& x = call.input(0);
  const Plan plan(x.shape(), call.attr(attr::kAxes));
  const StridedReader reader(x.data(), x.dtype(), x.shape().Permuted(plan.order), x.strides().Permuted(plan.order));
  if (x.dtype() == call.output().dtype()) {
    Reduce(call, plan, [&] { return reader; });
  } else {
    ReduceInto<int64_t>(call, plan, [&] { return WideningReader(reader, x.dtype()); });
  }
  return absl::OkStatus();
}

void RunFusedReduction(const FusedLoop& loop, const CpuKernelCall& call) {
  const Plan plan(loop.shape, call.attr(attr::kAxes));
  Reduce(call, plan, [&] { return FusedRunner(loop, call, plan.order, /*only_read=*/true); });
}

}  // namespace spool::internal
