// The ops that work on each element alone, and those that only move elements.
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/backends/cuda/launchers/launchers.h>

namespace spool::internal::cuda {

void LaunchElementwise(Job& job, const Call& call) {
  SmallVector<Array, 3> inputs;
  for (int i = 0; i < call.op().num_inputs(); ++i) {
    Array& input = inputs.emplace_back(call.input(i));
    const auto* immediate = dyn_cast<ImmediateHandle>(call.op().input(i).handle());
    if (immediate != nullptr && IsHalf(input.dtype)) input.number = immediate->number();
  }
  job.Map(call.op().def(), inputs, call.output());
}

void LaunchTimesSlope(Job& job, const Call& call) {
  job.Map(*ops::Find(call.attr(attr::kActivation)), {call.input(1), call.input(0)}, call.output(), /*chained=*/true);
}

void LaunchCast(Job& job, const Call& call) { job.Copy(call.input(0), call.output()); }

void LaunchIota(Job& job, const Call& call) { job.Map(MapParams::kIota, {}, call.output()); }

void LaunchAllFinite(Job& job, const Call& call) {
  PooledVector<FiniteParams::Entry> entries;
  int64_t longest = 0;
  for (int i = 0; i < call.op().num_inputs(); ++i) {
    const Array x = job.Dense(call.input(i).Permuted(OrderOf(call.input(i))));
    entries.push_back({x.data, x.size(), static_cast<unsigned char>(x.dtype)});
    longest = std::max(longest, x.size());
  }
  job.Copy(Array(true, DType::kBool), call.output());
  const int threads = Job::Packs(longest).threads;
  FiniteParams params{call.output().as<bool>(), {}};
  Job::InBatches(
      params.batch, entries, threads,
      [&](const FiniteParams::Entry& entry) { return ChunksOfPacks(entry.count, threads); },
      [&](const Job::Grid& grid) { job.Launch(FiniteKernel(), grid, params); });
}

void LaunchUnslice(Job& job, const Call& call) {
  const int64_t axis = call.attr(attr::kAxis);
  const Array part = call.input(0);
  job.Zero(call.output());
  job.Copy(part, call.output().Slice(axis, call.attr(attr::kStart), part.shape[axis], call.attr(attr::kStep)));
}

void LaunchFlip(Job& job, const Call& call) {
  Array x = call.input(0);
  for (const int64_t axis : call.attr(attr::kAxes)) x = x.Slice(axis, x.shape[axis] - 1, x.shape[axis], -1);
  job.Copy(x, call.output());
}

void CopyUnlessInPlace(Job& job, const Call& call, int i) {
  if (call.input(i).data != call.output(i).data) job.Copy(call.input(i), call.output(i));
}

void LaunchUpdateSlice(Job& job, const Call& call) {
  CopyUnlessInPlace(job, call, 0);
  const Array update = call.input(1);
  Array part = call.output();
  for (int axis = 0; axis < part.rank(); ++axis) {
    part = part.Slice(axis, call.attr(attr::kStarts)[axis], update.shape[axis], call.attr(attr::kSteps)[axis]);
  }
  job.Copy(update, part);
}

void LaunchConcat(Job& job, const Call& call) {
  const int64_t axis = call.attr(attr::kAxis);
  int64_t start = 0;
  for (int i = 0; i < call.op().num_inputs(); ++i) {
    const Array part = call.input(i);
    job.Copy(part, call.output().Slice(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

void LaunchDraw(Job& job, const Call& call) {
  const Array output = call.output();
  job.Launch(call.Is(ops::kRandomNormal) ? DrawNormalKernel(output.dtype) : DrawKernel(),
             Job::Threads((output.size() + 1) / 2),
             {.count = output.size(),
              .key = call.input(0),
              .output = output,
              .bits = call.Is(ops::kRandomInteger) ? 0 : SignificantBits(output.dtype),
              .low = call.attr(attr::kLow),
              .high = call.op().num_inputs() > 1 ? call.input(1) : Array(call.attr(attr::kHigh), DType::kI64)});
}

}  // namespace spool::internal::cuda
