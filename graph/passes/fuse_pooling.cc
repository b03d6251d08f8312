// In the gradient of MaxPool(Relu(x)), applies Relu's mask before the cotangents are spread out, to the pooled values.
// Those are fewer, and the unpooled ones then need not be kept.
#include <spool/graph/passes.h>
#include <spool/ir/rewriter.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal {
namespace {

using Node = Rewriter::Node;

// Looks for Where(y != 0, the cotangent that MaxPool(y) gives y, 0).
void MaskEarlier(Rewriter& graph, Node unpool) {
  const Node pool = graph.MadeBy(ops::kMaxPool, unpool->inputs[1]);
  const Node where = graph.OnlyUser(ops::kWhere, unpool->outputs[0]);
  if (pool == nullptr || where == nullptr) return;
  const Rewriter::Masking masking = graph.MaskingOf(where->outputs[0]);
  if (masking.mask != pool->inputs[0] || masking.cotangent != unpool->outputs[0]) return;

  const TensorSpec pooled = graph.spec(pool->outputs[0]);
  const ValueId mask = graph.AddValue({DType::kBool, pooled.shape});
  const ValueId masked = graph.AddValue(pooled);
  const ValueId zero = graph.AddConstant(graph.graph().values[where->inputs[2]].constant);
  graph.InsertBefore(unpool, {&ops::kNotEqual, {pool->outputs[0], zero}, {mask}});
  graph.InsertBefore(unpool, {&ops::kWhere, {mask, unpool->inputs[0], zero}, {masked}});
  graph.Replace({unpool, where}, {unpool->op, {masked, unpool->inputs[1]}, where->outputs, unpool->attrs});
}

}  // namespace

void FusePooling(Graph& unfused) {
  if (std::ranges::count(unfused.nodes, &ops::kMaxPoolGrad, &GraphNode::op) == 0) return;
  Rewriter graph(unfused);
  for (const Node unpool : graph.All(ops::kMaxPoolGrad)) MaskEarlier(graph, unpool);
  graph.Finish();
}

}  // namespace spool::internal
