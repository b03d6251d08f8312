// Reductions.
#include <spool/backends/cuda/launchers/axis.h>
#include <spool/backends/cuda/launchers/launchers.h>

#include <algorithm>
#include <bit>

namespace spool::internal::cuda {
namespace {

int PowerOfTwo(int64_t at_least, int least, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(at_least, least, most)));
}

}  // namespace

Fold::Fold(Job& job, const Shape& shape, const Axes& memory_order, const Axes& axes, bool always_merges)
    : job_(job), shape_(shape), kept_shape_(shape) {
  Axes kept;
  Axes folded;
  bool along = true;
  for (const int64_t axis : memory_order) {
    (axes.Contains(axis) ? folded : kept).push_back(axis);
    if (shape[axis] > 1) along = axes.Contains(axis);
  }
  for (const int64_t axis : folded) kept_shape_[axis] = 1;
  order_ = along ? kept.Then(folded) : folded.Then(kept);
  const int64_t count = kept_shape_.Product();
  ShareOut({count, shape.Permuted(folded).Product(), along ? 1 : std::max<int64_t>(count, 1)}, always_merges);
}

Fold::Fold(Job& job, const Lines& lines) : job_(job) { ShareOut(lines, /*always_merges=*/false); }

void Fold::ShareOut(const Lines& lines, bool always_merges) {
  // So many threads fill any GPU, and so many packs side by side fill the lines of its cache.
  constexpr int64_t kEnoughThreads = 1 << 18;
  constexpr int kStripsAbreast = 8;
  const bool along = lines.inner == 1;
  const int step = along ? kPack : 1;
  const int64_t steps_in_line = (lines.size + step - 1) / step;
  teams_.lines = lines;
  const int64_t strips = teams_.strips();
  teams_.spacing = along ? 1 : PowerOfTwo(strips, 1, kStripsAbreast);
  // A team within a warp needs no barrier, and a thread with few steps would spend its time in the merges.
  const int most_lanes = along && strips * kWarp >= kEnoughThreads ? kWarp : kBlock / teams_.spacing;
  teams_.lanes = PowerOfTwo(steps_in_line / 4, 1, most_lanes);
  teams_.run = std::clamp<int64_t>(strips * steps_in_line / kEnoughThreads, 16, 64) * teams_.lanes * step;
  teams_.runs = std::max<int64_t>(lines.Runs(teams_.run), 1);

  const auto grid = [](int64_t blocks, int threads) {
    return Job::Grid{blocks, threads, threads > kWarp ? threads * Teams::kStateBytes : 0};
  };
  const int64_t all = strips * teams_.runs * teams_.lanes;
  const int threads = PowerOfTwo(all, std::max(kWarp, teams_.spacing * teams_.lanes), kBlock);
  grid_ = grid((all + threads - 1) / threads, threads);
  if (teams_.runs == 1 && !always_merges) return;
  teams_.states = job_.Scratch({DType::kU8, {lines.count, teams_.runs, Teams::kStateBytes}}).data;
  merging_grid_ = grid(lines.count, PowerOfTwo(teams_.runs, kWarp, kBlock));
}

View Fold::Results(const Array& dense) const { return dense.Reshaped(kept_shape_).Permuted(order_); }

FoldParams ParamsOfReduction(const Fold& fold, const OpDef& op, const Array& output) {
  return {.teams = fold.teams(),
          .op = &op == &ops::kMax ? FoldOp::kMax : (&op == &ops::kMin ? FoldOp::kMin : FoldOp::kSum),
          .divisor = &op == &ops::kMean ? fold.teams().lines.size : 1,
          .input = {},
          .output = fold.Results(output),
          .places = nullptr};
}

void Reduce(Job& job, const OpDef& op, const Array& x, const Axes& axes, const Array& output) {
  const Fold fold(job, x.shape, OrderOf(x), axes);
  FoldParams params = ParamsOfReduction(fold, op, output);
  params.input = fold.Terms(x);
  fold.Launch(FoldKernels(params.op, x.dtype), params);
}

void LaunchReduce(Job& job, const Call& call) {
  Reduce(job, call.op().def(), call.input(0), call.attr(attr::kAxes), call.output());
}

void LaunchArgExtreme(Job& job, const Call& call) {
  const Array x = call.input(0);
  const FoldOp op = call.Is(ops::kArgMax) ? FoldOp::kMax : FoldOp::kMin;
  const Fold fold(job, LinesAlong(x.shape, call.attr(attr::kAxis)));
  fold.Launch(FoldKernels(op, x.dtype), {fold.teams(), op, 1, x, {}, call.output().as<int64_t>()});
}

}  // namespace spool::internal::cuda
