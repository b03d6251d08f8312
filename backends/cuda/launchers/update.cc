// An optimizer's step. It may write over the values of variables, and so does nothing if a pending check has failed.
#include <spool/backends/cuda/kernels/update.h>
#include <spool/backends/cuda/launchers/launchers.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

void LaunchEntries(Job& job, AdamParams params, DType dtype, absl::Span<const AdamParams::Entry> entries) {
  for (; !entries.empty(); entries.remove_prefix(params.count)) {
    const absl::Span<const AdamParams::Entry> part = entries.subspan(0, AdamParams::kMaxEntries);
    params.count = static_cast<int>(part.size());
    std::ranges::copy(part, params.entries);
    job.Launch(AdamCoefficientsKernel(), Job::Threads(params.count), params);
    // Each thread takes several, since the blocks that are spare for a small parameter still have to start.
    const int64_t threads = std::ranges::max(part, {}, &AdamParams::Entry::count).count / 8 + 1;
    job.Launch(AdamKernel(dtype), Job::Threads(threads, params.count), params);
  }
}

}  // namespace

void LaunchAdam(Job& job, const Call& call) {
  using In = AdamInputs;
  const In in(call.op().num_inputs(), call.num_outputs());
  for (int i = 0; i < call.num_outputs(); ++i) CopyUnlessInPlace(job, call, i);

  PooledVector<AdamParams::Entry> entries[kNumDTypes];
  for (int i = 0, masters = 0; i < in.count(); ++i) {
    const auto state = [&](In::State part) { return call.output(In::state(i, part)); };
    const Array parameter = state(In::kParameter);
    const bool has_master = IsHalf(parameter.dtype) && in.num_masters() > 0;
    float* const master = has_master ? call.output(in.master(masters++)).as<float>() : nullptr;
    entries[static_cast<int>(parameter.dtype)].push_back({parameter.size(), parameter.data, state(In::kMean).data,
                                                          state(In::kMeanSquare).data, state(In::kSteps).as<int64_t>(),
                                                          job.Dense(call.input(in.gradient(i))).data,
                                                          job.Dense(call.input(in.settings(i))).as<double>(), master,
                                                          call.op().input(in.proceed()).rank() == 0 ? 0 : i});
  }
  const Tensor clear = job.AllClear();
  const Array coefficients = job.Scratch({DType::kU8, {AdamParams::kMaxEntries, sizeof(AdamCoefficients)}});
  if (!job.ok()) return;

  const AdamParams params{.shared = {call.attr(attr::kBeta1), call.attr(attr::kBeta2), call.attr(attr::kEps)},
                          .decoupled = call.attr(attr::kDecoupled),
                          .learning_rate = call.input(in.learning_rate()),
                          .proceed = call.input(in.proceed()),
                          .clear = Array(clear).as<bool>(),
                          .count = 0,
                          .coefficients = coefficients.as<AdamCoefficients>(),
                          .entries = {}};
  for (const DType dtype : kDTypes) LaunchEntries(job, params, dtype, entries[static_cast<int>(dtype)]);
}

}  // namespace spool::internal::cuda
