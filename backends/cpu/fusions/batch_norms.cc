#include <spool/backends/cpu/fusions/fusions.h>
#include <spool/backends/cpu/kernels/channel_norm.h>
#include <spool/ir/rewriter.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal {
namespace {

using Node = Rewriter::Node;

bool IsBatchNorm(const Rewriter& graph, Node node) {
  return node->attr(attr::kAcrossBatch) && node->attr(attr::kCentre) && node->attr(attr::kAxis) == 1 &&
         SuitsFusedBatchNorm(graph.spec(node->inputs[0]));
}

void FuseNormalizing(Rewriter& graph, Node norm, ValueId moments) {
  std::vector<Node> old{norm};
  GraphNode fused{&kNormalizeBatch, norm->inputs, {}, norm->attrs};
  fused.inputs.push_back(moments);
  if (const auto [add, residual] = graph.ResidualOf(norm->outputs[0]); add != nullptr) {
    old.push_back(add);
    fused.inputs.push_back(residual);
  }
  if (const Node relu = graph.OnlyUser(ops::kRelu, old.back()->outputs[0])) {
    old.push_back(relu);
    fused.attrs.emplace_back(&attr::kActivation, std::string(relu->op->name));
  }
  fused.outputs = old.back()->outputs;
  graph.Replace(old, std::move(fused));
}

void FuseTracking(Rewriter& graph, Node track, ValueId moments) {
  GraphNode fused = *track;
  fused.op = &kTrackBatchMoments;
  fused.inputs[0] = moments;
  fused.attrs.emplace_back(&attr::kLength, graph.spec(track->inputs[0]).shape.Without(1).Product());
  graph.Replace({track}, std::move(fused));
}

void FuseGradient(Rewriter& graph, Node grad, ValueId moments) {
  std::vector<Node> old{grad};
  GraphNode fused = *grad;
  fused.op = &kNormalizeBatchGrad;
  fused.inputs.push_back(moments);
  if (const Rewriter::Masking masking = graph.MaskingOf(grad->inputs[2]); masking.where != nullptr) {
    old.push_back(masking.where);
    if (!graph.IsUsedOnce(grad->inputs[2])) fused.outputs.push_back(grad->inputs[2]);
    fused.inputs[2] = masking.cotangent;
    fused.inputs.push_back(masking.mask);
    if (masking.second_cotangent != kNoValue) fused.inputs.push_back(masking.second_cotangent);
  }
  graph.Replace(old, std::move(fused));
}

}  // namespace

bool SuitsFusedBatchNorm(const TensorSpec& x) {
  return x.dtype == DType::kF32 && x.shape.size() > 1 && x.shape[1] >= kFewestColumns && x.shape.Product() > 0;
}

void FuseBatchNorms(Graph& unfused) {
  Rewriter graph(unfused);
  for (const Node norm : graph.All(ops::kNormalize)) {
    if (!IsBatchNorm(graph, norm)) continue;
    const ValueId x = norm->inputs[0];
    const ValueId moments = graph.AddValue({DType::kF64, {2, graph.spec(x).shape[1]}});
    graph.InsertBefore(norm, {&kBatchMoments, {x}, {moments}, norm->attrs});
    FuseNormalizing(graph, norm, moments);
    for (const Node user : graph.Users(x)) {
      if (user->inputs[0] != x || std::ranges::count(user->inputs, x) > 1) continue;
      if (user->op == &ops::kTrackMoments) FuseTracking(graph, user, moments);
      if (user->op == &ops::kNormalizeGrad && IsBatchNorm(graph, user)) FuseGradient(graph, user, moments);
    }
  }
  graph.Finish();
}

}  // namespace spool::internal
