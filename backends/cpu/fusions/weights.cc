#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/fusions/fusions.h>
#include <spool/backends/cpu/kernels/packed_linear.h>
#include <spool/ir/liveness.h>
#include <spool/ir/node_operation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal {
namespace {

bool IsLinear(const GraphNode& node) { return node.op == &ops::kLinear || node.op == &ops::kFusedLinear; }

class WeightPacker {
 public:
  WeightPacker(Graph& graph, absl::Span<const ValueId> steady_inputs, int64_t panel_bytes)
      : graph_(graph), panel_bytes_(panel_bytes), steady_(graph.values.size()), folded_(graph.values.size()) {
    // The bound on memory counts the weights themselves too.
    const Liveness liveness(graph);
    room_ = liveness.budget() - liveness.peak_bytes();
    for (const ValueId id : steady_inputs) {
      steady_[id] = true;
      room_ += BytesOf(graph.values[id].spec) / 12;
    }
    for (size_t id = 0; id < steady_.size(); ++id) steady_[id] = steady_[id] || graph.values[id].constant.defined();
  }

  std::vector<ValueId> Run() && {
    for (GraphNode& node : std::exchange(graph_.nodes, {})) {
      const bool steady =
          !node.has_effects() && std::ranges::all_of(node.inputs, [&](ValueId id) { return steady_[id]; });
      for (const ValueId output : node.outputs) steady_[output] = steady;
      folded_[node.outputs[0]] =
          IsBuiltInElementwise(*node.op) || (node.op->view != nullptr && folded_[node.inputs[0]]);
      const TensorSpec result = SpecOf(node.outputs[0]);
      if (!steady && IsNativeFloat(result.dtype) && result.shape.Product() > 0) {
        if (node.op == &ops::kConv || node.op == &ops::kFusedConv || node.op == &kFoldedConv) PackFilters(node);
        if (IsLinear(node) || node.op == &ops::kMatMul) PackMatrix(node);
      }
      graph_.nodes.push_back(std::move(node));
    }
    return std::move(kept_);
  }

 private:
  static int64_t BytesOf(const TensorSpec& spec) { return spec.shape.Product() * SizeOf(spec.dtype); }
  TensorSpec SpecOf(ValueId id) const { return graph_.values[id].spec; }
  int64_t PanelColumns(DType dtype) const { return std::max<int64_t>(panel_bytes_ / SizeOf(dtype), 1); }

  // Gives kNoValue if there is no room for the result.
  ValueId AddPacking(GraphNode packing, const TensorSpec& packed) {
    if (panel_bytes_ == 0 || BytesOf(packed) == 0 || BytesOf(packed) > room_) return kNoValue;
    room_ -= BytesOf(packed);
    packing.outputs = {graph_.AddValue({packed})};
    graph_.nodes.push_back(std::move(packing));
    return kept_.emplace_back(graph_.nodes.back().outputs[0]);
  }

  ValueId Absent() {
    steady_.resize(graph_.values.size());
    steady_.push_back(true);
    return graph_.AddValue({AbsentInput().spec(), {}, AbsentInput()});
  }

  void PackFilters(GraphNode& conv) {
    for (size_t i = 2; i < 4 && conv.op == &kFoldedConv; ++i) {
      const ValueId id = conv.inputs[i];
      if (steady_[id] && folded_[id]) kept_.push_back(id);
    }
    const ValueId absent = Absent();
    std::vector<ValueId> inputs = conv.inputs;
    inputs.resize(5, absent);
    if (!steady_[inputs[1]] || !steady_[inputs[3]]) return;
    const TensorSpec x = SpecOf(inputs[0]);
    GraphNode packing{&kPackFilters, {absent, inputs[1], absent, inputs[3]}, {}, conv.attrs, conv.origin};
    packing.attrs.emplace_back(&attr::kShape, x.shape);
    const int64_t size =
        SizeOfPackedFilters(x.shape, SpecOf(inputs[1]).shape, Attrs(conv.attrs), PanelColumns(x.dtype));
    inputs.push_back(AddPacking(std::move(packing), {x.dtype, size}));
    if (inputs.back() == kNoValue) return;
    conv.op = &kFoldedConv;
    conv.inputs = std::move(inputs);
  }

  void PackMatrix(GraphNode& product) {
    const TensorSpec x = SpecOf(product.inputs[0]);
    const TensorSpec y = SpecOf(product.outputs[0]);
    const std::vector<ValueId> weights(product.inputs.begin() + 1, product.inputs.end());
    const auto fits = [&](ValueId id) { return steady_[id] && SpecOf(id).dtype == y.dtype; };
    if (y.shape.size() != 2 || x.dtype != y.dtype || !std::ranges::all_of(weights, fits)) return;
    const int64_t size = SizeOfPackedLinear(y.shape[0], y.shape[1], x.shape[1], PanelColumns(y.dtype));
    const GraphNode packing{
        &kPackLinear, weights, {}, {{&attr::kAxis, int64_t{IsLinear(product) ? 0 : 1}}}, product.origin};
    const ValueId packed = AddPacking(packing, {y.dtype, size});
    if (packed == kNoValue) return;
    // Finding it by name would take a tenth of a tiny layer's time.
    const OpDef* activation = ops::Find(product.attr(attr::kActivation));
    product.attrs = {{&attr::kMode, int64_t{activation != nullptr ? activation->id : 0}}};
    product.op = &kPackedLinear;
    product.inputs = {product.inputs[0], packed};
  }

  Graph& graph_;
  int64_t panel_bytes_;
  int64_t room_;
  // By value: whether it follows from steady inputs alone, and whether arithmetic has made it.
  std::vector<bool> steady_;
  std::vector<bool> folded_;
  std::vector<ValueId> kept_;
};

}  // namespace

void ReadHalvesDirectly(Graph& graph) {
  // By value: the half that it is a cast of, or a view of that.
  std::vector<ValueId> halves(graph.values.size(), kNoValue);
  for (GraphNode& node : std::exchange(graph.nodes, {})) {
    const ValueId result = node.outputs[0];
    const TensorSpec spec = graph.values[result].spec;
    if (node.op == &ops::kCast && spec.dtype == DType::kF32 && IsHalf(graph.values[node.inputs[0]].spec.dtype)) {
      halves[result] = node.inputs[0];
    } else if (node.op->view != nullptr && halves[node.inputs[0]] != kNoValue) {
      const ValueId viewed = halves[node.inputs[0]];
      halves[result] = graph.AddValue({{graph.values[viewed].spec.dtype, spec.shape}});
      graph.nodes.push_back({node.op, {viewed}, {halves[result]}, node.attrs, node.origin});
    } else if (IsLinear(node) || node.op == &ops::kMatMul) {
      for (ValueId& input : node.inputs) input = halves[input] != kNoValue ? halves[input] : input;
    }
    graph.nodes.push_back(std::move(node));
  }
  Prune(graph);
}

std::vector<ValueId> PackSteadyWeights(Graph& graph, absl::Span<const ValueId> steady, int64_t panel_bytes) {
  return WeightPacker(graph, steady, panel_bytes).Run();
}

}  // namespace spool::internal
