// The graph is run on tensors of the ids of sets. An op that only moves elements moves those as it would any, and one
// that combines elements takes unions.
#include <spool/abstract/placement.h>
#include <spool/graph/control/higher_order.h>
#include <spool/graph/graph_function.h>
#include <spool/ir/control_ops.h>
#include <spool/ir/scalar/scalar_function.h>
#include <spool/ir/target.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>
#include <spool/solvers/sparse/dependence.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace spool::internal {
namespace {

using Id = IndexSets::Id;

// Has every op decomposed that can be, but for those that decompose into no more than is known of them.
struct OnlyPrimitives final : Target {
  bool Supports(const AbstractOperation& op) const override {
    return op.def().op_class == OpClass::kElementwise || ScalarFunction::In(op.attrs()) != nullptr;
  }
  std::vector<ValueId> Fuse(Graph&, absl::Span<const ValueId>) const override { return {}; }
  std::unique_ptr<Program> Lower(Graph, bool) const override { return nullptr; }
};

// What is known of a value. Either part may be undefined.
struct Knowledge {
  // The i32 id of a set for each element, unless all are empty.
  Tensor ids = {};
  // The value itself, if it follows from integer constants alone.
  Tensor value = {};
};
using Knowledges = std::vector<Knowledge>;

TensorList RunOn(const GraphNode& node, TensorSpan inputs) {
  TensorList results(node.outputs.size());
  OpCall(*node.op).AddAll(inputs).SetAll(Attrs(node.attrs)).Run(absl::MakeSpan(results));
  return results;
}

Tensor IdsOrEmpty(const Knowledge& known, const Shape& shape) {
  return known.ids.defined() ? known.ids : Zeros(shape, DType::kI32);
}

class Dependence {
 public:
  Dependence(PublicCall& call, IndexSets& sets) : call_(call), sets_(sets) {}

  Knowledges Through(const Graph& whole, const Knowledges& inputs) {
    static constexpr OnlyPrimitives kTarget;
    if (!decomposed_.contains(&whole)) decomposed_[&whole] = TraceAgain(call_, whole, kTarget);
    const Graph& graph = decomposed_[&whole];
    if (call_.failed()) return Knowledges(whole.outputs.size());
    Knowledges known(graph.values.size());
    for (size_t i = 0; i < known.size(); ++i) {
      const Tensor& constant = graph.values[i].constant;
      if (constant.defined() && !IsDifferentiable(constant.dtype())) known[i].value = ToDevice(constant, Device::Cpu());
    }
    for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
    for (const GraphNode& node : graph.nodes) Visit(graph, node, known);
    Knowledges outputs;
    for (const ValueId output : graph.outputs) outputs.push_back(known[output]);
    return outputs;
  }

  std::vector<Id> Read(const Tensor& ids) {
    call_.Require(ids);
    return ids.ToVector<Id>().value_or(std::vector<Id>());
  }

 private:
  // One node, with ids for all its inputs.
  struct Visited {
    const GraphNode& node;
    Knowledges known = {};
    TensorList ids = {};
    Specs results = {};
  };

  void Visit(const Graph& graph, const GraphNode& node, Knowledges& known) {
    Visited v{node, {}, {}, SpecsOf(graph, node.outputs)};
    TensorList values;
    for (const ValueId input : node.inputs) {
      v.known.push_back(known[input]);
      values.push_back(known[input].value);
    }
    if (std::ranges::all_of(values, &Tensor::defined) && node.op->id != OpDef::kNoId && !node.has_effects()) {
      const TensorList results = RunOn(node, values);
      for (size_t i = 0; i < results.size(); ++i) known[node.outputs[i]].value = results[i];
    }
    if (std::ranges::none_of(v.known, [](const Knowledge& input) { return input.ids.defined(); })) return;
    if (call_.failed() || sets_.overflowed()) return;
    for (size_t i = 0; i < v.known.size(); ++i)
      v.ids.push_back(IdsOrEmpty(v.known[i], graph.values[node.inputs[i]].spec.shape));
    const TensorList results = IdsOfResults(v);
    for (size_t i = 0; i < results.size(); ++i) {
      // A comparison of a tangent, or an index that follows from one, carries no derivative.
      if (IsDifferentiable(v.results[i].dtype))
        known[node.outputs[i]].ids = BroadcastTo(results[i], v.results[i].shape);
      call_.Allow(known[node.outputs[i]].ids);
    }
  }

  // These broadcast to the results.
  TensorList IdsOfResults(const Visited& v) {
    const GraphNode& node = v.node;
    switch (node.op->id) {
      case ops::kCastId:
      case ops::kToDeviceId:
      case ops::kStopGradientId: return {v.ids[0]};
      case ops::kViewAsRealId: return {Unsqueeze(v.ids[0], -1)};
      case ops::kViewAsComplexId: return {Squeeze(Reduced(v.ids[0], v.ids[0].rank() - 1), -1)};
      case ops::kReshapeId:
      case ops::kPermuteId:
      case ops::kBroadcastToId:
      case ops::kSliceId:
      case ops::kUnsliceId:
      case ops::kUpdateSliceId:
      case ops::kSplitId:
      case ops::kConcatId:
      case ops::kFlipId:
      case ops::kPadId: return RunOn(node, v.ids);
      case ops::kSumId:
      case ops::kMeanId: return {Reshape(Reduced(v.ids[0], node.attr(attr::kAxes)), v.results[0].shape)};
      case ops::kCumSumId:
      case ops::kRecurrenceId: return {Running(Merged(v.ids), node.attr(attr::kAxis), node.attr(attr::kReverse))};
      case ops::kGatherId:
      case ops::kScatterId:
      case ops::kScatterAddId: return {Indexed(v)};
      case ops::kMatMulId: return {Product(v.ids[0], v.ids[1])};
      case ops::kConvId:
      case ops::kConvInputGradId: return {Convolved(v)};
      default: break;
    }
    if (node.op->op_class == OpClass::kElementwise) return TensorList(v.results.size(), Merged(v.ids));
    if (node.op == &ops::kCond) return Branched(v);
    if (node.op == &ops::kScan && node.attr(attr::kLength) > 0) return Scanned(v);
    if (IsFactorisation(*node.op)) return WithinExamples(v, v.ids[0].rank() - 2);
    const ScalarFunction* const lifted = ScalarFunction::In(Attrs(node.attrs));
    return WithinExamples(v, lifted != nullptr ? v.ids[0].rank() - lifted->inputs()[0].size() : 0);
  }

  // The unions along `axes`, which are left with size 1.
  Tensor Reduced(const Tensor& ids, const Axes& axes) {
    Axes kept;
    Shape shape = ids.shape();
    for (int axis = 0; axis < ids.rank(); ++axis) {
      if (axes.Contains(axis)) {
        shape[axis] = 1;
      } else {
        kept.push_back(axis);
      }
    }
    const std::vector<Id> all = Read(Permute(ids, kept.Then(axes)));
    std::vector<Id> unions(shape.Product());
    const size_t length = unions.empty() ? 0 : all.size() / unions.size();
    for (size_t i = 0; i < unions.size(); ++i) unions[i] = sets_.Union({all.data() + i * length, length});
    return Constant(unions, shape);
  }

  // The unions of tensors that broadcast against each other.
  Tensor Merged(TensorSpan parts) {
    Shape shape;
    for (const Tensor& part : parts) BroadcastWith(shape, part.shape());
    TensorList rows;
    for (const Tensor& part : parts) rows.push_back(Flatten(BroadcastTo(part, shape)));
    return Reshape(Reduced(Stack(rows, 1), 1), shape);
  }

  Tensor Running(const Tensor& ids, int64_t axis, bool reverse) {
    if (ids.size() < 2) return ids;
    const Tensor lines = MoveAxis(ids, axis, -1);
    std::vector<Id> all = Read(lines);
    if (reverse) std::ranges::reverse(all);
    for (size_t i = 0; i < all.size(); ++i) {
      if (i % ids.dim(axis) != 0) all[i] = sets_.Union({all[i - 1], all[i]});
    }
    if (reverse) std::ranges::reverse(all);
    return MoveAxis(Constant(all, lines.shape()), -1, axis);
  }

  Tensor Product(const Tensor& a, const Tensor& b) {
    return Merged({Reduced(a, a.rank() - 1), Reduced(b, b.rank() - 2)});
  }

  // An index that is not known may name any place along the axis.
  Tensor Indexed(const Visited& v) {
    const int64_t axis = v.node.attr(attr::kAxis);
    const Tensor& indices = v.known[1].value;
    const bool gathers = v.node.op == &ops::kGather;
    if (!indices.defined()) return gathers ? Reduced(v.ids[0], axis) : Merged({v.ids[0], Reduced(v.ids[2], axis)});
    if (gathers) return RunOn(v.node, {v.ids[0], indices})[0];
    if (v.node.op == &ops::kScatter) return RunOn(v.node, {v.ids[0], indices, v.ids[2]})[0];

    const Tensor places = Reshape(Arange(v.ids[0].size(), DType::kI32), v.ids[0].shape());
    const std::vector<Id> targets = Read(OpCall(ops::kGather, places, indices).SetAll(Attrs(v.node.attrs)).Run());
    const std::vector<Id> updates = Read(v.ids[2]);
    std::vector<std::vector<Id>> terms(places.size());
    for (size_t i = 0; i < targets.size(); ++i) terms[targets[i]].push_back(updates[i]);
    std::vector<Id> sums;
    sums.reserve(terms.size());
    for (const std::vector<Id>& sum : terms) sums.push_back(sets_.Union(sum));
    return Merged({v.ids[0], Constant(sums, places.shape())});
  }

  // With the channels merged, a kernel that has a single 1 moves the ids by one tap.
  Tensor Convolved(const Visited& v) {
    const Tensor pixels = Cast(Reduced(v.ids[0], 1), DType::kF64);
    const Shape window = v.ids[1].shape().With(0, 1).With(1, 1);
    TensorList taps = {Reduced(Flatten(v.ids[1]), 0)};
    for (int64_t tap = 0; tap < window.Product(); ++tap) {
      OpCall move(*v.node.op, pixels, Reshape(Cast(Arange(window.Product()) == tap, DType::kF64), window));
      move.SetAll(Attrs(v.node.attrs)).Set(attr::kGroups, 1);
      if (v.node.op == &ops::kConvInputGrad) move.Set(attr::kShape, v.results[0].shape.With(1, 1));
      taps.push_back(Cast(Round(move.Run()), DType::kI32));
    }
    return Merged(taps);
  }

  // For an op that treats its first `leading` axes as a batch.
  TensorList WithinExamples(const Visited& v, int leading) {
    TensorList unions;
    for (const Tensor& ids : v.ids) {
      const Shape batch = ids.shape().First(leading);
      unions.push_back(Reshape(Reduced(Reshape(ids, batch.Then(ids.shape().From(leading).Product())), leading), batch));
    }
    const Tensor merged = Merged(unions);
    TensorList results;
    for (const TensorSpec& result : v.results)
      results.push_back(Reshape(merged, merged.shape().Then(Shape::Filled(result.shape.size() - leading, 1))));
    return results;
  }

  TensorList Branched(const Visited& v) {
    const Knowledges operands(v.known.begin() + 1, v.known.end());
    const Knowledges one = Through(GraphOf(v.node.attr(attr::kFunction)), operands);
    const Knowledges other = Through(GraphOf(v.node.attr(attr::kOtherwise)), operands);
    TensorList results;
    for (size_t i = 0; i < one.size(); ++i)
      results.push_back(Merged({IdsOrEmpty(one[i], {}), IdsOrEmpty(other[i], {})}));
    return results;
  }

  TensorList Scanned(const Visited& v) {
    const int64_t carried = v.node.attr(attr::kCarried);
    const int64_t length = v.node.attr(attr::kLength);
    Knowledges given = v.known;
    std::vector<TensorList> stacks(v.results.size(), TensorList(length));
    for (int64_t step = 0; step < length; ++step) {
      const int64_t at = v.node.attr(attr::kDescending) ? length - 1 - step : step;
      const auto entry = [&](const Tensor& all) { return all.defined() ? Select(all, 0, at) : all; };
      for (int64_t i = carried; i < carried + v.node.attr(attr::kScanned); ++i)
        given[i] = {entry(v.known[i].ids), entry(v.known[i].value)};
      const Knowledges results = Through(GraphOf(v.node.attr(attr::kFunction)), given);
      std::copy_n(results.begin(), carried, given.begin());
      for (size_t i = carried; i < results.size(); ++i)
        stacks[i][at] = IdsOrEmpty(results[i], v.results[i].shape.From(1));
    }
    TensorList results;
    for (int64_t i = 0; i < std::ssize(stacks); ++i)
      results.push_back(i < carried ? IdsOrEmpty(given[i], {}) : Stack(stacks[i]));
    return results;
  }

  PublicCall& call_;
  IndexSets& sets_;
  std::map<const Graph*, Graph> decomposed_;
};

}  // namespace

std::vector<Id> DependenceOnLastInput(PublicCall& call, const Graph& graph, IndexSets& sets) {
  const ContextScope below_transforms(BaseContext());
  const OriginScope on_host({ambient.origin.function, false, Device::Cpu()});
  Knowledges inputs(graph.inputs.size());
  inputs.back().ids = Arange(graph.values[graph.inputs.back()].spec.shape[0], DType::kI32) + 1;
  Dependence dependence(call, sets);
  return dependence.Read(IdsOrEmpty(dependence.Through(graph, inputs)[0], graph.values[graph.outputs[0]].spec.shape));
}

}  // namespace spool::internal
