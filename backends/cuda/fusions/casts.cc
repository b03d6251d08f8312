#include <spool/backends/cuda/fusions/fusions.h>
#include <spool/backends/cuda/launchers/launchers.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

using Node = Rewriter::Node;

// A batch holds its memory for longer than its casts would one by one.
constexpr int64_t kBatchElements = 1 << 25;

bool IsConvolved(const JobRewriter& graph, ValueId id) {
  return std::ranges::any_of(graph.Users(id),
                             [](Node user) { return user->op == &ops::kConv || user->op == &ops::kConvInputGrad; });
}

void Batch(JobRewriter& graph, absl::Span<const Node> casts) {
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<std::pair<TensorSpec, bool>> results;
  for (const Node cast : casts) {
    inputs.push_back(cast->inputs[0]);
    outputs.push_back(cast->outputs[0]);
    results.emplace_back(graph.spec(outputs.back()), IsConvolved(graph, outputs.back()));
  }
  graph.Replace(casts, inputs, outputs, [results](Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
    PooledVector<std::pair<Array, Array>> copies;
    for (size_t i = 0; i < out.size(); ++i) {
      const auto& [spec, convolved] = results[i];
      const bool last = convolved && PrefersChannelsLast(job, spec.dtype);
      out[i] = last ? job.Allocate(spec, StridesIn(spec.shape, ChannelsLast(spec.shape.size()))) : job.Allocate(spec);
      copies.emplace_back(in[i], out[i]);
    }
    if (job.ok()) job.CopyAll(copies);
  });
}

void BatchWhere(JobRewriter& graph, absl::FunctionRef<bool(Node)> chosen) {
  std::vector<Node> batch;
  int64_t elements = 0;
  for (const Node cast : graph.All(ops::kCast)) {
    if (!chosen(cast)) continue;
    batch.push_back(cast);
    elements += graph.spec(cast->outputs[0]).shape.Product();
    if (elements < kBatchElements) continue;
    Batch(graph, std::exchange(batch, {}));
    elements = 0;
  }
  if (!batch.empty()) Batch(graph, batch);
}

}  // namespace

// A cast that a map reads or writes is better left to that loop.
void BatchCasts(JobRewriter& graph) {
  const auto is_map = [](Node node) { return node != nullptr && IsBuiltInElementwise(*node->op); };
  BatchWhere(graph, [&](Node cast) {
    return graph.Maker(cast->inputs[0]) == nullptr && graph.spec(cast->inputs[0]).dtype == DType::kF32 &&
           IsHalf(graph.spec(cast->outputs[0]).dtype) && std::ranges::none_of(graph.Users(cast->outputs[0]), is_map);
  });
  BatchWhere(graph, [&](Node cast) {
    const std::vector<Node> users = graph.Users(cast->outputs[0]);
    return graph.HalfBehind(cast->outputs[0]) != kNoValue && !is_map(graph.Maker(cast->inputs[0])) && !users.empty() &&
           std::ranges::all_of(users, [](Node user) { return user->op == &ops::kAllFinite; });
  });
}

}  // namespace spool::internal::cuda
