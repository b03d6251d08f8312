#include <spool/backends/cuda/fusions/fusions.h>
#include <spool/backends/cuda/launchers/products.h>
#include <spool/ops/op_list.h>

namespace spool::internal::cuda {
namespace {

using Node = Rewriter::Node;
using Gelu = ProductCall::Gelu;

// A Linear or a MatMul of two matrices of f16 or bf16.
Node ProductThatMakes(const JobRewriter& graph, ValueId id) {
  const Node node = graph.Maker(id);
  if (node == nullptr || (node->op != &ops::kLinear && node->op != &ops::kMatMul)) return nullptr;
  const TensorSpec result = graph.spec(id);
  // A reshape of padded rows could be a copy.
  const bool unpadded = AreDense(result.shape, AlignedRows(result));
  return IsHalf(result.dtype) && result.shape.size() == 2 && unpadded ? node : nullptr;
}

// Replaces `product` and `last` by a node that makes the result of `last`. `finish` gets the array of `extra`.
template <class Finish>
void FuseProduct(JobRewriter& graph, Node product, Node last, ValueId extra, bool keeps_product, Finish finish) {
  std::vector<ValueId> inputs = product->inputs;
  const bool biased = inputs.size() == 3;
  const TensorSpec narrow = graph.spec(product->outputs[0]);
  const TensorSpec result = graph.spec(last->outputs[0]);
  // A bias that was rounded for the product would have to be widened again.
  if (const Node cast = biased ? graph.MadeBy(ops::kCast, inputs[2]) : nullptr) {
    if (graph.spec(cast->inputs[0]).dtype == result.dtype) inputs[2] = cast->inputs[0];
  }
  if (extra != kNoValue) inputs.push_back(extra);
  std::vector<ValueId> outputs = last->outputs;
  if (keeps_product) outputs.push_back(product->outputs[0]);
  const auto queue = [=, linear = product->op == &ops::kLinear](Job& job, absl::Span<Tensor> in,
                                                                absl::Span<Tensor> out) {
    out[0] = job.Allocate(result);
    if (keeps_product) out[1] = job.Allocate(narrow);
    if (!job.ok() || narrow.shape.Product() == 0) return;
    Product p{Array(in[0]), linear ? Array(in[1]).Transposed() : Array(in[1]), Array(out[0]).Reshaped(narrow.shape),
              biased ? Array(in[2]) : Array()};
    finish(p, extra != kNoValue ? job.Dense(Array(in.back())).Reshaped(narrow.shape)
                                : (keeps_product ? Array(out[1]) : Array()));
    Multiply(job, p);
  };
  graph.Replace({product, last}, inputs, outputs, queue);
}

// The value in f16 or bf16 that is cast to `wide` and to nothing else, reshapes aside.
ValueId OwnHalfBehind(const JobRewriter& graph, ValueId wide) {
  return graph.BeforeOwnReshapes(graph.HalfBehind(graph.BeforeOwnReshapes(wide)));
}

}  // namespace

void FuseGelus(JobRewriter& graph) {
  for (const Node gelu : graph.All(ops::kGeluTanh)) {
    const Node product = ProductThatMakes(graph, graph.BeforeReshapes(gelu->inputs[0]));
    if (product == nullptr) continue;
    FuseProduct(graph, product, gelu, kNoValue, graph.BeforeOwnReshapes(gelu->inputs[0]) == kNoValue,
                [](Product& p, const Array& kept) {
                  p.gelu = Gelu::kApply;
                  p.before_gelu = kept;
                });
  }
  // The chain rule takes the slope of a half in f32.
  for (const Node chain : graph.All(ops::kChainProduct)) {
    const Node product = ProductThatMakes(graph, OwnHalfBehind(graph, chain->inputs[0]));
    const Node slope = graph.MadeBy(ops::kGeluTanhSlope, chain->inputs[1]);
    const Node cast = graph.OnlyUser(ops::kCast, chain->outputs[0]);
    if (product == nullptr || product->inputs.size() > 2 || slope == nullptr || cast == nullptr) continue;
    const ValueId before = graph.HalfBehind(slope->inputs[0]);
    const DType half = graph.spec(product->outputs[0]).dtype;
    if (before == kNoValue || graph.spec(before).dtype != half || graph.spec(cast->outputs[0]).dtype != half ||
        graph.spec(chain->inputs[0]).shape != graph.spec(chain->inputs[1]).shape) {
      continue;
    }
    FuseProduct(graph, product, cast, before, false, [](Product& p, const Array& input) {
      p.gelu = Gelu::kSlope;
      p.before_gelu = input;
    });
  }
}

void FuseResiduals(JobRewriter& graph) {
  for (const Node add : graph.All(ops::kAdd)) {
    if (graph.spec(add->inputs[0]) != graph.spec(add->inputs[1])) continue;
    for (int side = 0; side < 2; ++side) {
      const Node product = ProductThatMakes(graph, OwnHalfBehind(graph, add->inputs[side]));
      if (product == nullptr) continue;
      FuseProduct(graph, product, add, add->inputs[1 - side], false,
                  [](Product& p, const Array& other) { p.addend = other; });
      break;
    }
  }
}

void FuseWideResults(JobRewriter& graph) {
  const auto widening = [&](ValueId id) {
    const Node cast = graph.OnlyUser(ops::kCast, graph.AfterOwnReshapes(id));
    return cast != nullptr && graph.HalfBehind(cast->outputs[0]) != kNoValue ? cast : nullptr;
  };
  for (const OpDef* op : {&ops::kLinear, &ops::kMatMul}) {
    for (const Node product : graph.All(*op)) {
      const Node cast =
          ProductThatMakes(graph, product->outputs[0]) != nullptr ? widening(product->outputs[0]) : nullptr;
      if (cast != nullptr) FuseProduct(graph, product, cast, kNoValue, false, [](Product&, const Array&) {});
    }
  }
  for (const Node grad : graph.All(ops::kLinearGrad)) {
    const Node of_weight = widening(grad->outputs[0]);
    const Node of_bias = widening(grad->outputs[1]);
    if (of_weight == nullptr || of_bias == nullptr) continue;
    const auto queue = [weight = graph.spec(of_weight->outputs[0]), bias = graph.spec(of_bias->outputs[0])](
                           Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
      out[0] = job.Allocate(weight);
      out[1] = job.Allocate(bias);
      if (!job.ok()) return;
      const Shape shape{in[0].dim(1), in[1].dim(1)};
      Multiply(job, {.a = Array(in[0]).Transposed(),
                     .b = Array(in[1]),
                     .c = Array(out[0]).Reshaped(shape),
                     .row_sums = Array(out[1]).Reshaped(shape[0])});
    };
    graph.Replace({grad, of_weight, of_bias}, grad->inputs, {of_weight->outputs[0], of_bias->outputs[0]}, queue);
  }
}

}  // namespace spool::internal::cuda
