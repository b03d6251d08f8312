#include <spool/backends/cuda/fusions/fusions.h>
#include <spool/backends/cuda/launchers/norms.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

using Node = Rewriter::Node;

bool Narrows(const JobRewriter& graph, Node node) {
  return node != nullptr && node->op == &ops::kCast && graph.spec(node->inputs[0]).dtype == DType::kF32 &&
         IsHalf(graph.spec(node->outputs[0]).dtype);
}

bool HaveOneLayout(Node a, Node b) {
  return a->attr(attr::kAxis) == b->attr(attr::kAxis) && a->attr(attr::kEps) == b->attr(attr::kEps) &&
         a->attr(attr::kCentre) == b->attr(attr::kCentre) && a->attr(attr::kAcrossBatch) == b->attr(attr::kAcrossBatch);
}

Tensor AllocateLike(Job& job, const Tensor& x) {
  return job.Allocate(x.spec(), StridesIn(x.shape(), OrderOf(Array(x))));
}

void FuseForward(JobRewriter& graph, Node norm, ValueId statistics) {
  std::vector<Node> old{norm};
  std::vector<ValueId> inputs = norm->inputs;
  if (statistics != kNoValue) inputs.push_back(statistics);
  const auto take = [&](Node node) { return node != nullptr && old.emplace_back(node) != nullptr; };
  const auto [add, residual] = graph.ResidualOf(norm->outputs[0]);
  const bool adds = take(add);
  if (adds) inputs.push_back(residual);
  const bool relu = take(graph.OnlyUser(ops::kRelu, old.back()->outputs[0]));
  const bool across = statistics != kNoValue;
  if (const Node cast = graph.OnlyUser(ops::kCast, graph.AfterOwnReshapes(old.back()->outputs[0]));
      !across && Narrows(graph, cast))
    take(cast);
  if (!across && old.size() == 1) return;

  const auto queue = [=, attrs = norm->attrs, result = graph.spec(old.back()->outputs[0])](
                         Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
    out[0] = across ? AllocateLike(job, in[0]) : job.Allocate(result);
    if (!job.ok()) return;
    Norm(job, Attrs(attrs), Array(in[0]))
        .Apply({Array(in[1]), Array(in[2]), Array(out[0]), across ? Array(in[3]) : Array(),
                adds ? Array(in.back()) : Array(), relu});
  };
  graph.Replace(old, inputs, old.back()->outputs, queue);
}

void FuseTracking(JobRewriter& graph, Node track, ValueId statistics) {
  const Shape shape = graph.spec(track->inputs[0]).shape;
  const auto queue = [attrs = track->attrs, size = shape.Without(1).Product()](Job& job, absl::Span<Tensor> in,
                                                                               absl::Span<Tensor> out) {
    for (int i = 0; i < 3; ++i) out[i] = job.Allocate(in[i + 1].spec());
    TrackMoments(job, Attrs(attrs), Array(in[0]), size, {Array(in[1]), Array(in[2]), Array(in[3])},
                 {Array(out[0]), Array(out[1]), Array(out[2])});
  };
  graph.Replace({track}, {statistics, track->inputs[1], track->inputs[2], track->inputs[3]}, track->outputs, queue);
}

void FuseBackward(JobRewriter& graph, Node grad, ValueId statistics) {
  std::vector<Node> old{grad};
  std::vector<ValueId> inputs{grad->inputs[0], grad->inputs[1], grad->inputs[2], statistics};
  std::vector<ValueId> outputs = grad->outputs;
  if (const Rewriter::Masking masking = graph.MaskingOf(inputs[2]); masking.where != nullptr) {
    old.push_back(masking.where);
    outputs.push_back(masking.where->outputs[0]);
    inputs[2] = masking.cotangent;
    inputs.push_back(masking.mask);
    if (masking.second_cotangent != kNoValue) inputs.push_back(masking.second_cotangent);
  }
  const auto queue = [attrs = grad->attrs](Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
    const bool masks = in.size() > 4;
    // The cotangent is done with once it is masked, or else once it is read for the result.
    const Dims strides = StridesIn(in[0].shape(), OrderOf(Array(in[0])));
    out[masks ? 3 : 0] = Job::IsSpare(in[2], in[0].spec(), strides) ? in[2] : AllocateLike(job, in[0]);
    if (masks) out[0] = Job::IsSpare(in.back(), in[0].spec(), strides) ? in.back() : AllocateLike(job, in[0]);
    for (int i = 1; i < 3; ++i) out[i] = job.Allocate(in[1].spec());
    if (!job.ok()) return;
    Norm(job, Attrs(attrs), Array(in[0]))
        .Differentiate({.weight = Array(in[1]),
                        .cotangent = Array(in[2]),
                        .of_input = Array(out[0]),
                        .of_weight = Array(out[1]),
                        .of_bias = Array(out[2]),
                        .statistics = Array(in[3]),
                        .second_cotangent = in.size() > 5 ? Array(in[5]) : Array(),
                        .mask = masks ? Array(in[4]) : Array(),
                        .masked = masks ? Array(out[3]) : Array()});
  };
  graph.Replace(old, inputs, outputs, queue);
}

}  // namespace

void FuseNorms(JobRewriter& graph) {
  for (const Node norm : graph.All(ops::kNormalize)) {
    const ValueId x = norm->inputs[0];
    if (graph.spec(x).shape.Product() == 0) continue;
    if (!norm->attr(attr::kAcrossBatch)) {
      FuseForward(graph, norm, kNoValue);
      continue;
    }
    const TensorSpec table = Norm::StatisticsSpec(graph.spec(x).dtype, norm->attr(attr::kGroups));
    const ValueId statistics = graph.AddValue(table);
    graph.InsertBefore(norm, {x}, {statistics},
                       [table, attrs = norm->attrs](Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
                         out[0] = job.Allocate(table);
                         if (job.ok()) Norm(job, Attrs(attrs), Array(in[0])).Measure(Array(out[0]));
                       });
    FuseForward(graph, norm, statistics);
    for (const Node user : graph.Users(x)) {
      if (user->inputs[0] != x || std::ranges::count(user->inputs, x) > 1) continue;
      if (user->op == &ops::kTrackMoments && norm->attr(attr::kAxis) == 1 && norm->attr(attr::kCentre))
        FuseTracking(graph, user, statistics);
      if (user->op == &ops::kNormalizeGrad && HaveOneLayout(norm, user)) FuseBackward(graph, user, statistics);
    }
  }
}

void FuseNormGradients(JobRewriter& graph) {
  for (const Node grad : graph.All(ops::kNormalizeGrad)) {
    if (grad->attr(attr::kAcrossBatch) || graph.spec(grad->inputs[0]).shape.Product() == 0) continue;
    std::vector<Node> old{grad};
    std::vector<ValueId> inputs = grad->inputs;
    std::vector<ValueId> outputs = grad->outputs;
    if (const ValueId half = graph.HalfBehind(inputs[2]); half != kNoValue) inputs[2] = half;
    if (const auto [add, residual] = graph.ResidualOf(outputs[0]); add != nullptr) {
      old.push_back(add);
      inputs.push_back(residual);
      outputs[0] = add->outputs[0];
    }
    const std::vector<Node> users = graph.Users(outputs[0]);
    if (const auto cast = std::ranges::find_if(users, [&](Node user) { return Narrows(graph, user); });
        cast != users.end()) {
      old.push_back(*cast);
      outputs.push_back((*cast)->outputs[0]);
    }
    if (inputs == grad->inputs && outputs == grad->outputs) continue;
    std::vector<TensorSpec> specs;
    for (const ValueId output : outputs) specs.push_back(graph.spec(output));
    graph.Replace(old, inputs, outputs,
                  [specs, attrs = grad->attrs](Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
                    for (size_t i = 0; i < out.size(); ++i) out[i] = job.Allocate(specs[i]);
                    if (!job.ok()) return;
                    Norm(job, Attrs(attrs), Array(in[0]))
                        .Differentiate({.weight = Array(in[1]),
                                        .cotangent = Array(in[2]),
                                        .of_input = Array(out[0]),
                                        .of_weight = Array(out[1]),
                                        .of_bias = Array(out[2]),
                                        .addend = in.size() > 3 ? Array(in[3]) : Array(),
                                        .copy = out.size() > 3 ? Array(out[3]) : Array()});
                  });
  }
}

}  // namespace spool::internal::cuda
