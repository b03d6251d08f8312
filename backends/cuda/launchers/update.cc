// An optimizer's step. It may write over the values of variables, and so does nothing if a pending check has failed.
#include <spool/backends/cuda/kernels/update.h>
#include <spool/backends/cuda/launchers/launchers.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

void LaunchEntries(Job& job, AdamParams params, DType dtype, absl::Span<const AdamParams::Entry> entries) {
  if (entries.empty()) return;
  const int threads = Job::Packs(std::ranges::max(entries, {}, &AdamParams::Entry::count).count).threads;
  Job::InBatches(
      params.batch, entries, threads,
      [&](const AdamParams::Entry& entry) { return ChunksOfPacks(entry.count, threads); },
      [&](const Job::Grid& grid) {
        job.Launch(AdamFactorsKernel(dtype), Job::Threads(params.batch.count), params);
        job.Launch(AdamKernel(dtype), grid, params);
      });
}

}  // namespace

void LaunchAdam(Job& job, const Call& call) {
  using In = AdamInputs;
  const In in(call.op().num_inputs(), call.num_outputs());
  for (int i = 0; i < call.num_outputs(); ++i) CopyUnlessInPlace(job, call, i);

  PooledVector<AdamParams::Entry> entries[kNumDTypes];
  PooledVector<std::pair<Array, Array>> strided;
  const auto dense = [&](const Array& array) {
    return array.dense() ? array : strided.emplace_back(array, job.Scratch({array.dtype, array.shape})).second;
  };
  for (int i = 0, masters = 0; i < in.count(); ++i) {
    const auto state = [&](In::State part) { return call.output(In::state(i, part)); };
    const Array parameter = state(In::kParameter);
    const bool has_master = IsHalf(parameter.dtype) && in.num_masters() > 0;
    float* const master = has_master ? call.output(in.master(masters++)).as<float>() : nullptr;
    entries[static_cast<int>(parameter.dtype)].push_back(
        {parameter.size(), parameter.data, state(In::kMean).data, state(In::kMeanSquare).data,
         state(In::kSteps).as<int64_t>(), dense(call.input(in.gradient(i))).data,
         dense(call.input(in.settings(i))).as<double>(), master, call.op().input(in.proceed()).rank() == 0 ? 0 : i});
  }
  job.CopyAll(strided);
  const Tensor clear = job.AllClear();
  const Array factors = job.Scratch({DType::kU8, {decltype(AdamParams::batch)::kMaxEntries, AdamParams::kFactorBytes}});
  if (!job.ok()) return;

  const AdamParams params{.shared = {call.attr(attr::kBeta1), call.attr(attr::kBeta2), call.attr(attr::kEps)},
                          .decoupled = call.attr(attr::kDecoupled),
                          .learning_rate = call.input(in.learning_rate()),
                          .proceed = call.input(in.proceed()),
                          .clear = Array(clear).as<bool>(),
                          .factors = factors.data,
                          .batch = {}};
  for (const DType dtype : kRealDTypes) LaunchEntries(job, params, dtype, entries[static_cast<int>(dtype)]);
}

}  // namespace spool::internal::cuda
