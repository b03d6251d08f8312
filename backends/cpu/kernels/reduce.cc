// Sum, Mean, Prod, Max and Min over any axes.
//
// The input is read as it lies in memory, as [outer, rows, inner], where the rows are all the reduced axes. They are
// folded pairwise into the accumulators of FoldLoops. The order of the additions follows from the input's layout alone,
// never from the threads.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/layout.h>
#include <spool/backends/cpu/loops/fused_loop.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <limits>
#include <optional>

namespace spool::internal {
namespace {

// How many neighbouring results are accumulated together.
constexpr int64_t kWidth = 1024;
// Rows and results that are fewer than this would leave most of a vector empty.
constexpr int64_t kFew = 16;

Fold FoldOf(const OpDef& def) {
  switch (def.id) {
    case ops::kMaxId: return Fold::kMax;
    case ops::kMinId: return Fold::kMin;
    case ops::kProdId: return Fold::kProduct;
    default: return Fold::kSum;
  }
}

struct ReductionPlan {
  // The elements are those of the only input of `call`, unless there is a loop to compute them.
  ReductionPlan(const CpuKernelCall& its_call, const Shape& its_shape, const FusedLoop* its_loop)
      : call(its_call), shape(its_shape), loop(its_loop != nullptr && !its_loop->code.empty() ? its_loop : nullptr) {
    const Axes& axes = call.attr(attr::kAxes);
    const Axes stored = LeadingOrder(call.inputs(), shape);
    int last_reduced = -1;
    for (int i = 0; i < stored.size(); ++i) {
      if (axes.Contains(stored[i]) && shape[stored[i]] != 1) last_reduced = i;
    }
    const auto append = [&](int64_t axis, int64_t& group) {
      order.push_back(axis);
      group *= shape[axis];
    };
    for (int i = 0; i <= last_reduced; ++i) {
      if (!axes.Contains(stored[i])) append(stored[i], outer);
    }
    for (int i = 0; i <= last_reduced; ++i) {
      if (axes.Contains(stored[i])) append(stored[i], rows);
    }
    for (int i = last_reduced + 1; i < stored.size(); ++i) append(stored[i], inner);

    merge = FoldOf(call.def());
    fold = its_loop != nullptr && its_loop->squared ? Fold::kSumOfSquares : merge;
    given = loop != nullptr ? loop->outputs[0] : call.input(0).dtype();
    const bool extreme = merge == Fold::kMax || merge == Fold::kMin;
    // A float holds any narrower integer, and has the quicker loops for extremes.
    folded = IsFloating(given)                  ? Widened(given)
             : !extreme || given == DType::kI64 ? DType::kI64
             : SizeOf(given) == 1               ? DType::kF32
                                                : DType::kF64;
    accumulated = folded == DType::kF32 && !extreme ? DType::kF64 : folded;
    if (fold == Fold::kSum && (given == DType::kBool || given == DType::kU8)) given = folded = DType::kU8;
    if (IsHalf(given) && inner == 1 && rows >= kFew && call.device().simd().Folding(fold, given).rows != nullptr)
      folded = given;
  }

  const CpuKernelCall& call;
  const Shape& shape;
  const FusedLoop* loop;
  // The axes, in the order that they are read in.
  Axes order;
  int64_t outer = 1;
  int64_t rows = 1;
  int64_t inner = 1;
  // How elements are folded, and how accumulators are.
  Fold fold;
  Fold merge;
  DType given;
  DType folded;
  DType accumulated;
};

// One thread's view of the elements, in the dtype that they are folded in.
class FoldedElements {
 public:
  explicit FoldedElements(const ReductionPlan& plan) : plan_(plan) {
    if (plan.loop != nullptr) {
      runner_.emplace(*plan.loop, plan.call, plan.order, /*only_read=*/true);
    } else {
      reader_.emplace(plan.call.device().simd(), StridedArray(plan.call.input(0), plan.shape, plan.order));
      if (plan.given == plan.folded) dense_ = reader_->dense();
    }
  }

  // If so, any number can be read at once.
  bool in_place() const { return dense_ != nullptr; }
  int64_t Reach(int64_t position, int64_t limit) const { return reader_ ? reader_->Reach(position, limit) : limit; }

  const char* Read(int64_t position, int64_t count) {
    if (dense_ != nullptr) return dense_ + position * SizeOf(plan_.folded);
    void* const computed = &computed_;
    if (runner_) runner_->Run(position, count, &computed);
    const void* const elements = runner_ ? computed : reader_->Read(position, count);
    if (plan_.given == plan_.folded) return static_cast<const char*>(elements);
    plan_.call.device().simd().Convert(plan_.given, elements, plan_.folded, &converted_, count);
    return converted_.bytes;
  }

 private:
  TileBuffer computed_;
  TileBuffer converted_;
  const ReductionPlan& plan_;
  std::optional<StridedReader> reader_;
  std::optional<FusedRunner> runner_;
  const char* dense_ = nullptr;
};

// Folds rows of `width` adjacent columns. Sum is the accumulators' type.
template <class Sum>
class Reducer {
 public:
  explicit Reducer(const ReductionPlan& plan)
      : elements_(plan),
        plan_(plan),
        simd_(plan.call.device().simd()),
        element_bytes_(SizeOf(plan.folded)),
        fold_(simd_.Folding(plan.fold, plan.folded)),
        merge_(simd_.Folding(plan.merge, plan.accumulated)) {}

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

  // For whole rows of at most a tile, that follow each other from `start`. Short ones are turned to lie side by side.
  void RunRows(int64_t start, int64_t count, Sum* sums) {
    const int64_t length = plan_.rows;
    const bool turns = length < kFew && plan_.outer >= kFew;
    const int64_t at_once = elements_.in_place() && !turns ? count : kTile / length;
    for (int64_t done = 0; done < count; done += at_once) {
      const int64_t taken = std::min(count - done, at_once);
      const char* const in = elements_.Read(start + done * length, taken * length);
      if (!turns) {
        fold_.rows(in, taken, length, sums + done);
        continue;
      }
      TileBuffer turned;
      CopyMatrix(simd_, element_bytes_, length, taken, {in, element_bytes_, length * element_bytes_},
                 {turned.bytes, taken * element_bytes_, element_bytes_});
      std::fill_n(sums + done, taken, Identity());
      fold_.columns(&turned, length, taken, taken, sums + done);
    }
  }

 private:
  Sum Identity() const {
    using Limits = std::numeric_limits<Sum>;
    if (plan_.merge == Fold::kSum || plan_.merge == Fold::kProduct) return plan_.merge == Fold::kSum ? 0 : 1;
    if constexpr (Limits::has_infinity) return plan_.merge == Fold::kMin ? Limits::infinity() : -Limits::infinity();
    return plan_.merge == Fold::kMin ? Limits::max() : Limits::min();
  }

  // Many narrow rows that follow each other are taken for fewer, wider ones. A product keeps to its order.
  void FoldColumns(const char* in, int64_t rows, int64_t width, Sum* sums) const {
    if (width == plan_.inner && width < kFew && rows >= 4 * kFew && plan_.merge != Fold::kProduct) {
      Sum wide[kFew * kFew];
      std::fill_n(wide, kFew * width, Identity());
      fold_.columns(in, rows / kFew, kFew * width, kFew * width, wide);
      merge_.columns(wide, kFew, width, width, sums);
      in += (rows - rows % kFew) * width * element_bytes_;
      rows %= kFew;
    }
    fold_.columns(in, rows, width, plan_.inner, sums);
  }

  void RunInOrder(int64_t start, int64_t rows, int64_t width, Sum* sums) {
    std::fill_n(sums, width, Identity());
    const int64_t rows_per_read = elements_.in_place() ? rows : width == plan_.inner ? kTile / width : 1;
    while (rows > 0) {
      int64_t taken = std::min(rows, rows_per_read);
      if (plan_.inner == 1) taken = elements_.Reach(start, taken);
      const char* const in = elements_.Read(start, taken * width);
      if (plan_.inner == 1) {
        Sum part;
        fold_.rows(in, 1, taken, &part);
        Merge(&part, 1, sums);
      } else {
        FoldColumns(in, taken, width, sums);
      }
      start += taken * plan_.inner;
      rows -= taken;
    }
  }

  FoldedElements elements_;
  const ReductionPlan& plan_;
  const SimdKernels& simd_;
  int64_t element_bytes_;
  FoldLoops fold_;
  FoldLoops merge_;
};

template <class Sum>
void Finish(const ReductionPlan& plan, Sum* sums, int64_t width, int64_t position) {
  const CpuKernelCall& call = plan.call;
  if (call.def().id == ops::kMeanId) {
    for (int64_t i = 0; i < width; ++i) sums[i] /= static_cast<Sum>(plan.rows);
  }
  const DType dtype = call.output().dtype();
  call.device().simd().Convert(plan.accumulated, sums, dtype, call.out<char>() + position * SizeOf(dtype), width);
}

// With so few results, only the rows can be shared among threads.
template <class Sum>
void ReduceInParts(const ReductionPlan& plan) {
  constexpr int64_t kParts = 8;
  Sum sums[kParts][kWidth];
  plan.call.device().ParallelFor(kParts, plan.rows / kParts * plan.inner, [&](int64_t begin, int64_t end) {
    Reducer<Sum> reducer(plan);
    for (int64_t part = begin; part < end; ++part) {
      const int64_t first = plan.rows * part / kParts;
      reducer.Run(first * plan.inner, plan.rows * (part + 1) / kParts - first, plan.inner, sums[part]);
    }
  });
  plan.call.device()
      .simd()
      .Folding(plan.merge, plan.accumulated)
      .columns(sums[1], kParts - 1, plan.inner, kWidth, sums[0]);
  Finish(plan, sums[0], plan.inner, 0);
}

template <class Sum>
void ReduceShortRows(const ReductionPlan& plan) {
  plan.call.device().ParallelFor(plan.outer, plan.rows + 8, [&](int64_t begin, int64_t end) {
    Reducer<Sum> reducer(plan);
    Sum sums[kWidth];
    for (int64_t first = begin; first < end; first += kWidth) {
      const int64_t count = std::min(kWidth, end - first);
      reducer.RunRows(first * plan.rows, count, sums);
      Finish(plan, sums, count, first);
    }
  });
}

template <class Sum>
void ReduceInto(const ReductionPlan& plan) {
  if (plan.outer == 1 && plan.inner <= kWidth && plan.rows * plan.inner >= 1 << 16) return ReduceInParts<Sum>(plan);
  if (plan.inner == 1 && plan.rows > 0 && plan.rows <= kTile) return ReduceShortRows<Sum>(plan);
  const int64_t strips = (plan.inner + kWidth - 1) / kWidth;
  const int64_t cost = plan.rows * std::min(plan.inner, kWidth);
  plan.call.device().ParallelFor(plan.outer * strips, cost, [&](int64_t begin, int64_t end) {
    Reducer<Sum> reducer(plan);
    Sum sums[kWidth];
    for (int64_t job = begin; job < end; ++job) {
      const int64_t outer = job / strips;
      const int64_t column = job % strips * kWidth;
      const int64_t width = std::min(kWidth, plan.inner - column);
      reducer.Run(outer * plan.rows * plan.inner + column, plan.rows, width, sums);
      Finish(plan, sums, width, outer * plan.inner + column);
    }
  });
}

void Reduce(const ReductionPlan& plan) {
  if (plan.accumulated == DType::kF32) return ReduceInto<float>(plan);
  plan.accumulated == DType::kF64 ? ReduceInto<double>(plan) : ReduceInto<int64_t>(plan);
}

}  // namespace

absl::Status ReduceKernel(const CpuKernelCall& call) {
  Reduce(ReductionPlan(call, call.input(0).shape(), nullptr));
  return absl::OkStatus();
}

void RunFusedReduction(const FusedLoop& loop, const CpuKernelCall& call) {
  Reduce(ReductionPlan(call, loop.shape, &loop));
}

}  // namespace spool::internal
