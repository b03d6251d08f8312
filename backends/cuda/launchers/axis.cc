// Reductions, running totals and sorting. How the work is split depends on the shape alone.
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/device/around_axis.h>

#include <algorithm>
#include <bit>

namespace spool::internal::cuda {
namespace {

// How many entries one thread takes, where a line is shared.
constexpr int64_t kEntriesOfAThread = 64;

DType TotalOf(DType dtype) { return IsFloating(dtype) ? DType::kF64 : DType::kI64; }

// Folds runs of each line, then runs of those, until one value is left. `values` may have no data.
void FoldLines(Job& job, FoldOp op, Array x, Lines lines, double divisor, const View& values, int64_t* places,
               const FoldPass& first_pass = nullptr) {
  const int64_t* earlier = nullptr;
  for (bool first = true;; first = false) {
    // Threads that share a line read neighbours only if its entries are neighbours.
    const auto lanes =
        lines.inner > 1 ? 1 : static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(lines.size / 4, kWarp)));
    const int64_t run = lanes * kEntriesOfAThread;
    const int64_t runs = std::max<int64_t>(lines.Runs(run), 1);
    FoldParams params{op, lines, run, runs, lanes, divisor, x, earlier, values, places};
    if (runs > 1) {
      x = job.Scratch({TotalOf(x.dtype), lines.count * runs});
      params.divisor = 1;
      params.output = x;
      params.output_places = places != nullptr ? job.Scratch({DType::kI64, x.shape}).as<int64_t>() : nullptr;
    }
    const Job::Grid grid = Job::Threads(lines.count * runs * lanes);
    if (first && first_pass) {
      first_pass(grid, params);
    } else {
      job.Launch(FoldKernel(x.dtype), grid, params);
    }
    if (runs == 1) return;
    earlier = params.output_places;
    lines = lines.Resized(runs);
  }
}

void ScanLines(Job& job, ScanParams params, DType dtype) {
  // Regrouping a product could let a zero meet an overflow.
  const bool regroups = params.op == ScanOp::kSum || params.op == ScanOp::kLogSumExp;
  params.run = regroups ? kEntriesOfAThread : params.lines.size;
  const Lines runs = params.lines.Resized(params.lines.Runs(params.run));
  const Job::Grid grid = Job::Threads(runs.count * runs.size);
  if (runs.size > 1) {
    params.totals = job.Scratch({TotalOf(dtype), runs.count * runs.size});
    ScanParams of_each_run = params;
    of_each_run.output = {};
    job.Launch(ScanKernel(dtype), grid, of_each_run);
    ScanLines(job, {params.op, runs, 0, false, params.totals, {}, {}, params.totals}, dtype);
  }
  job.Launch(ScanKernel(dtype), grid, params);
}

}  // namespace

Lines LinesAlong(const Shape& shape, int64_t axis) {
  const AroundAxis around(shape, axis);
  return {around.outer * around.inner, around.size, around.inner};
}

Axes FoldOrder(int rank, const Axes& axes) {
  Axes kept;
  Axes folded;
  for (int axis = 0; axis < rank; ++axis) (axes.Contains(axis) ? folded : kept).push_back(axis);
  return axes.Contains(rank - 1) ? kept.Then(folded) : folded.Then(kept);
}

void Reduce(Job& job, const OpDef& op, const Array& x, const Axes& axes, const Array& output,
            const FoldPass& first_pass) {
  const FoldOp fold = &op == &ops::kMax ? FoldOp::kMax : (&op == &ops::kMin ? FoldOp::kMin : FoldOp::kSum);
  const Lines lines{output.size(), x.shape.Permuted(axes).Product(), axes.Contains(x.rank() - 1) ? 1 : output.size()};
  FoldLines(job, fold, x.Permuted(FoldOrder(x.rank(), axes)), lines,
            &op == &ops::kMean ? static_cast<double>(lines.size) : 1, output, nullptr, first_pass);
}

Array SortedOrder(Job& job, const Array& keys, const Lines& lines, bool descending) {
  const TensorSpec spec{DType::kI64, {lines.count, lines.size}};
  Array order = job.Scratch(spec);
  Array spare = lines.size > SortParams::kFirstRun ? job.Scratch(spec) : order;
  const auto pass = [&](const int64_t* from, int64_t run) {
    job.Launch(SortKernel(keys.dtype), Job::Threads(order.size()),
               {lines, descending, keys, from, run, order.as<int64_t>()});
  };
  pass(nullptr, SortParams::kFirstRun);
  for (int64_t run = SortParams::kFirstRun; run < lines.size; run *= 2) {
    std::swap(order, spare);
    pass(spare.as<int64_t>(), run);
  }
  return order;
}

void LaunchReduce(Job& job, const Call& call) {
  Reduce(job, call.op().def(), call.input(0), call.attr(attr::kAxes), call.output());
}

void LaunchArgExtreme(Job& job, const Call& call) {
  const Array x = call.input(0);
  FoldLines(job, call.Is(ops::kArgMax) ? FoldOp::kMax : FoldOp::kMin, x, LinesAlong(x.shape, call.attr(attr::kAxis)), 1,
            {}, call.output().as<int64_t>());
}

void LaunchArgSort(Job& job, const Call& call) {
  const Lines lines = LinesAlong(call.input(0).shape, call.attr(attr::kAxis));
  const int64_t outer = lines.count / lines.inner;
  const int64_t length = call.attr(attr::kLength);
  const Array order = SortedOrder(job, call.input(0), lines, call.attr(attr::kDescending));
  job.Copy(order.Reshaped({outer, lines.inner, lines.size}).Transposed().Slice(1, 0, length),
           call.output().Reshaped({outer, length, lines.inner}));
}

void LaunchCumulative(Job& job, const Call& call) {
  const ScanOp op = call.Is(ops::kCumSum)         ? ScanOp::kSum
                    : call.Is(ops::kCumProd)      ? ScanOp::kProduct
                    : call.Is(ops::kLogCumSumExp) ? ScanOp::kLogSumExp
                                                  : ScanOp::kRecurrence;
  const Array output = call.output();
  ScanLines(job,
            {op,
             LinesAlong(output.shape, call.attr(attr::kAxis)),
             0,
             call.attr(attr::kReverse),
             call.input(0),
             call.input(call.op().num_inputs() - 1),
             {},
             output},
            output.dtype);
}

}  // namespace spool::internal::cuda
