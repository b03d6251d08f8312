#include <spool/backends/cuda/fusions/fusions.h>
#include <spool/backends/cuda/launchers/attention.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

using Node = Rewriter::Node;
using enum AttentionCall::Position;

// Where a value would have to lie in the result of a Concat, which alone uses it, through permutations and reshapes.
struct Place {
  Node concat = nullptr;
  ViewLayout layout = {};
};

Place PlaceOf(const JobRewriter& graph, ValueId id) {
  if (const Node concat = graph.OnlyUser(ops::kConcat, id)) {
    const int64_t axis = concat->attr(attr::kAxis);
    ViewLayout layout{DenseStrides(graph.spec(concat->outputs[0]).shape)};
    for (size_t i = 0; concat->inputs[i] != id; ++i)
      layout.offset += graph.spec(concat->inputs[i]).shape[axis] * layout.strides[axis];
    return {concat, layout};
  }
  const Node permute = graph.OnlyUser(ops::kPermute, id);
  const Node view = permute != nullptr ? permute : graph.OnlyUser(ops::kReshape, id);
  Place place = view != nullptr ? PlaceOf(graph, view->outputs[0]) : Place();
  if (place.concat == nullptr) return {};
  if (permute != nullptr) {
    const Dims permuted = place.layout.strides;
    for (int i = 0; i < permuted.size(); ++i) place.layout.strides[permute->attr(attr::kOrder)[i]] = permuted[i];
    return place;
  }
  const Shape shape = graph.spec(id).shape;
  const GraphNode back{&ops::kReshape, view->outputs, {id}, {{&attr::kShape, shape}}};
  return ops::kReshape.view(NodeOperation(graph.graph(), back), shape, place.layout) ? place : Place();
}

// Its inputs are the query, the key, the value, the cotangent, the result and the log sums.
void FuseBackward(JobRewriter& graph, Node grad, const std::vector<ValueId>& inputs) {
  std::array<Place, 3> places;
  for (int i = 0; i < 3; ++i) places[i] = PlaceOf(graph, grad->outputs[i]);
  const Node concat = places[0].concat;
  const bool joined =
      concat != nullptr && concat->inputs.size() == 3 && places[1].concat == concat && places[2].concat == concat;
  const auto queue = [=, attrs = grad->attrs, whole = graph.spec((joined ? concat : grad)->outputs[0])](
                         Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
    AttentionArrays arrays{
        Array(in[0]), Array(in[1]), Array(in[2]), Array(in[4]), in[5].size() > 0 ? Array(in[5]) : Array(),
        Array(in[3])};
    if (joined) out[0] = job.Allocate(whole);
    for (int i = 0; i < 3 && job.ok(); ++i) {
      Array& gradient = arrays[kOfQuery + i];
      if (joined) {
        gradient = Array(Array(out[0]).as<char>() + places[i].layout.offset * SizeOf(whole.dtype), in[i].spec());
        gradient.strides = places[i].layout.strides;
      } else {
        gradient = Array(out[i] = job.Allocate(in[i].spec(), StridesOfHeads(arrays[kQuery], in[i].shape())));
      }
    }
    if (job.ok()) Attend(job, Attrs(attrs), arrays);
  };
  if (joined) {
    graph.Replace({grad, concat}, inputs, concat->outputs, queue);
  } else {
    graph.Replace({grad}, inputs, grad->outputs, queue);
  }
}

}  // namespace

void FuseAttention(JobRewriter& graph) {
  for (const Node attend : graph.All(ops::kAttention)) {
    const TensorSpec result = graph.spec(attend->outputs[0]);
    if (attend->inputs.size() > 3 || !IsHalf(result.dtype) || result.shape.Product() == 0) continue;
    const std::vector<Node> users = graph.Users(attend->inputs[0]);
    const auto grad = std::ranges::find_if(users, [&](Node user) {
      return user->op == &ops::kAttentionGrad && user->inputs.size() == 4 &&
             std::equal(attend->inputs.begin(), attend->inputs.end(), user->inputs.begin()) &&
             user->attr(attr::kScale) == attend->attr(attr::kScale) &&
             user->attr(attr::kCausalOffset) == attend->attr(attr::kCausalOffset);
    });
    if (grad == users.end()) continue;

    const TensorSpec sums = LogSumsSpec(Array(nullptr, result));
    const std::vector<ValueId> kept{attend->outputs[0], graph.AddValue(sums)};
    // Log sums that were not written are empty.
    graph.Replace({attend}, attend->inputs, kept,
                  [=, attrs = attend->attrs](Job& job, absl::Span<Tensor> in, absl::Span<Tensor> out) {
                    out[0] = job.Allocate(result, StridesOfHeads(Array(in[0]), result.shape));
                    out[1] = job.Allocate(sums);
                    if (job.ok() && !Attend(job, Attrs(attrs),
                                            {Array(in[0]), Array(in[1]), Array(in[2]), Array(out[0]), Array(out[1])})) {
                      out[1] = job.Allocate({DType::kF32, 0});
                    }
                  });
    std::vector<ValueId> inputs = (*grad)->inputs;
    inputs.insert(inputs.end(), kept.begin(), kept.end());
    FuseBackward(graph, *grad, inputs);
  }
}

}  // namespace spool::internal::cuda
