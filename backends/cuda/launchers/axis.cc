// Running totals and sorting. How the work is split depends on the shape alone.
#include <spool/backends/cuda/launchers/axis.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/device/around_axis.h>

#include <algorithm>
#include <bit>

namespace spool::internal::cuda {
namespace {

// How many entries one thread takes, where a line is shared.
constexpr int64_t kEntriesOfAThread = 64;

// Below this, a library's several launches cost more than they save.
constexpr int64_t kLongLine = 1024;

DType TotalOf(DType dtype) { return IsFloating(dtype) ? Widened(dtype) : DType::kI64; }

bool TryRadixSort(Job& job, const Array& keys, const Lines& lines, bool descending, int64_t bound, const Array& order) {
  const auto width_of = [](int64_t count) { return static_cast<int>(std::bit_width<uint64_t>(count - 1)); };
  const bool floating = IsFloating(keys.dtype);
  const int bits = bound > 1 ? width_of(bound) : 8 * static_cast<int>(SizeOf(Widened(keys.dtype)));
  const SortCall call{bits + width_of(lines.count)};
  if (lines.size < kLongLine || call.bits > 64 || !job.gpu().libraries().Open(job, CudaLibrary::kCub).ok())
    return false;
  const TensorSpec spec{DType::kI64, order.size()};
  const Array arrays[] = {job.Scratch(spec), job.Scratch(spec), job.Scratch(spec), order.Reshaped(spec.shape)};
  job.Launch(
      RadixKeysKernel(keys.dtype), Job::Threads(order.size()),
      {lines, descending, keys, bits, bound > 1 || floating || keys.dtype == DType::kBool ? 0 : MinInteger(keys.dtype),
       arrays[SortCall::kKeys].as<uint64_t>(), arrays[SortCall::kValues].as<int64_t>()});
  return job.gpu().libraries().Run(job, call, arrays);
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

Array SortedOrder(Job& job, const Array& keys, const Lines& lines, bool descending, int64_t bound) {
  const TensorSpec spec{DType::kI64, {lines.count, lines.size}};
  Array order = job.Scratch(spec);
  if (TryRadixSort(job, keys, lines, descending, bound, order)) return order;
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
  const Lines lines = LinesAlong(output.shape, call.attr(attr::kAxis));
  // CUB's scans of floats do not give the same bits on each run.
  if (op == ScanOp::kSum && output.dtype == DType::kI64 && lines.count == 1 && lines.size >= kLongLine &&
      !call.attr(attr::kReverse) &&
      job.gpu().libraries().Run(
          job, ScanCall{}, {job.Dense(call.input(0), DType::kI64).Reshaped(lines.size), output.Reshaped(lines.size)})) {
    return;
  }
  ScanLines(
      job, {op, lines, 0, call.attr(attr::kReverse), call.input(0), call.input(call.op().num_inputs() - 1), {}, output},
      output.dtype);
}

}  // namespace spool::internal::cuda
