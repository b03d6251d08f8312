#include <spool/base/quoting.h>
#include <spool/onnx/import/call.h>
#include <spool/onnx/import/operators.h>
#include <spool/onnx/import/program.h>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

namespace spool::internal::onnx {
namespace {

using Names = std::set<std::string>;
using Subgraph = std::shared_ptr<const GraphProto>;

void AddUsedNames(const NodeProto& node, Names& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const AttributeProto& attribute : node.attributes) {
    if (!std::holds_alternative<Subgraph>(attribute.value)) continue;
    const GraphProto& graph = *std::get<Subgraph>(attribute.value);
    for (const NodeProto& inner : graph.nodes) AddUsedNames(inner, names);
    for (const ValueInfoProto& output : graph.outputs) names.insert(output.name);
  }
}

// Drops what the outputs do not need. An input with an initializer is no input.
void KeepNeeded(GraphProto& graph, bool keeps_inputs) {
  Names needed;
  for (const ValueInfoProto& output : graph.outputs) needed.insert(output.name);
  std::vector<NodeProto> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::any_of(node->outputs, is_needed)) AddUsedNames(kept.emplace_back(std::move(*node)), needed);
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  Names initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) {
    return initialized.contains(input.name) || (!keeps_inputs && !needed.contains(input.name));
  });
  std::erase_if(graph.initializers, [&](const TensorProto& tensor) { return !needed.contains(tensor.name); });
}

class Linker {
 public:
  Linker(const ModelProto& model, const std::string& path) : path_(path) {
    for (const FunctionProto& function : model.functions) functions_[KeyOf(function.call)] = &function;
    Scope scope{.opsets = &model.opsets};
    program_.main = LinkGraph(model.graph, scope);
    for (const ValueInfoProto& input : model.graph.inputs) program_.inputs.push_back(PortOf(input));
    for (const ValueInfoProto& output : model.graph.outputs) program_.outputs.push_back(PortOf(output));
    if (!lacking_.empty()) throw Refusal{absl::UnimplementedError("Spool lacks " + absl::StrJoin(lacking_, ", "))};
  }

  Program Finish(TensorList& weights) && {
    std::vector<bool> decides_shapes(program_.num_slots);
    std::vector<bool> is_statistic(program_.num_slots);
    FindRoles(program_.main, decides_shapes, is_statistic);
    Names taken;
    for (const auto& [slot, tensor] : initializers_) {
      if (decides_shapes[slot] || tensor->shape.empty()) {
        program_.constants.emplace_back(slot, OnHost(*tensor));
        continue;
      }
      weights.push_back(Required(DecodeTensor(*tensor, path_)));
      std::string name = tensor->name;
      if (!taken.insert(name).second) name += Text(".", slot);
      program_.weights.push_back({name, slot, IsFloating(weights.back().dtype()) && !is_statistic[slot]});
    }
    return std::move(program_);
  }

 private:
  struct Scope {
    const Scope* outer = nullptr;
    const Opsets* opsets;
    // Those of the call that is being expanded.
    const std::vector<AttributeProto>* arguments = nullptr;
    int depth = 0;
    std::map<std::string, int> slots = {};
  };

  static std::tuple<std::string, std::string, std::string> KeyOf(const NodeProto& call) {
    return {call.domain, call.op, call.overload};
  }

  OnnxPort PortOf(const ValueInfoProto& info) {
    if (!info.is_tensor) lacking_.insert("inputs and outputs that are not tensors");
    if (info.type != 0) NoteType(info.type);
    return {info.name, DTypeOfCode(info.type), info.shape};
  }

  void NoteType(int64_t type) {
    if (!DTypeOfCode(type).has_value()) lacking_.insert(NameOfCode(type) + " tensors");
  }

  Tensor OnHost(const TensorProto& tensor) const {
    const HostScope host;
    return Required(DecodeTensor(tensor, path_));
  }

  void Spend(size_t parts) {
    parts_ += static_cast<int64_t>(parts);
    if (parts_ > kMaxParts) Refuse("with its functions expanded, it has more than ", kMaxParts, " parts");
  }

  int Define(Scope& scope, const std::string& name) {
    return name.empty() ? kNoSlot : scope.slots[name] = program_.num_slots++;
  }

  static int Use(const Scope& scope, const std::string& name) {
    if (name.empty()) return kNoSlot;
    if (const auto found = scope.slots.find(name); found != scope.slots.end()) return found->second;
    if (scope.outer == nullptr) Refuse("the value ", Quoted(name), " is used, but nothing before that makes it");
    return Use(*scope.outer, name);
  }

  Block LinkGraph(const GraphProto& graph, Scope& scope) {
    Spend(graph.inputs.size() + graph.initializers.size() + graph.outputs.size());
    Block block;
    for (const ValueInfoProto& input : graph.inputs) block.inputs.push_back(Define(scope, input.name));
    for (const TensorProto& tensor : graph.initializers) {
      NoteType(tensor.type);
      if (!tensor.name.empty()) initializers_.emplace_back(Define(scope, tensor.name), &tensor);
    }
    for (const NodeProto& node : graph.nodes) LinkNode(node, scope, block);
    for (const ValueInfoProto& output : graph.outputs) block.outputs.push_back(Use(scope, output.name));
    if (std::ranges::count(block.inputs, kNoSlot) + std::ranges::count(block.outputs, kNoSlot) > 0)
      Refuse("an input or an output of a graph has no name");
    return block;
  }

  // With each reference replaced by what it stands for.
  std::vector<AttributeProto> AttributesOf(const NodeProto& node, const Scope& scope) {
    std::vector<AttributeProto> attributes;
    for (const AttributeProto& attribute : node.attributes) {
      const AttributeProto* source = attribute.reference.empty() ? &attribute : nullptr;
      if (source == nullptr && scope.arguments != nullptr) {
        const auto found = std::ranges::find(*scope.arguments, attribute.reference, &AttributeProto::name);
        source = found != scope.arguments->end() ? &*found : nullptr;
      }
      if (source != nullptr) attributes.push_back({attribute.name, source->value});
    }
    return attributes;
  }

  void LinkNode(const NodeProto& node, Scope& scope, Block& block) {
    Spend(1 + node.inputs.size() + node.outputs.size() + node.attributes.size());
    if (scope.depth > kMaxDepth) Refuse("its graphs and functions are nested more than ", kMaxDepth, " deep");
    std::vector<AttributeProto> attributes = AttributesOf(node, scope);
    if (const auto found = functions_.find(KeyOf(node)); found != functions_.end())
      return Expand(*found->second, node, std::move(attributes), scope, block);

    const auto version = scope.opsets->find(node.domain);
    Step step{node.domain.empty() ? FindOperator(node.op) : nullptr,
              version != scope.opsets->end() ? version->second : 0,
              node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name};
    const std::string title = Printable(node.domain.empty() ? node.op : node.domain + "." + node.op);
    if (step.op == nullptr) {
      lacking_.insert(title);
    } else if (step.opset > kNewestOpset) {
      lacking_.insert(Text("opset ", step.opset, ", since it knows those up to ", kNewestOpset));
    } else if (step.opset < step.op->since) {
      lacking_.insert(Text(title, " of opset ", step.opset));
    }
    for (const std::string& input : node.inputs) step.inputs.push_back(Use(scope, input));
    for (AttributeProto& attribute : attributes) {
      if (step.op != nullptr && !Knows(*step.op, attribute)) lacking_.insert(title + " with " + Quoted(attribute.name));
      step.attributes.push_back(LinkAttribute(std::move(attribute), scope));
    }
    for (const std::string& output : node.outputs) step.outputs.push_back(Define(scope, output));
    block.steps.push_back(std::move(step));
  }

  static bool Knows(const Operator& op, const AttributeProto& attribute) {
    const std::vector<std::string> names = absl::StrSplit(op.attributes, ' ');
    return std::ranges::count(names, attribute.name) > 0 && !std::holds_alternative<std::monostate>(attribute.value);
  }

  StepAttribute LinkAttribute(AttributeProto attribute, const Scope& scope) {
    StepAttribute linked{attribute.name};
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) {
      Scope inner{&scope, scope.opsets, scope.arguments, scope.depth + 1};
      linked.block = std::make_shared<Block>(LinkGraph(**graph, inner));
    } else if (const auto* tensor = std::get_if<TensorProto>(&attribute.value)) {
      NoteType(tensor->type);
      // Each expansion of a function would otherwise have a copy.
      Tensor& decoded = decoded_[tensor->message.data()];
      if (!decoded.defined() && DTypeOfCode(tensor->type).has_value()) decoded = OnHost(*tensor);
      linked.tensor = decoded;
    } else {
      if (attribute.name == "to" && std::holds_alternative<int64_t>(attribute.value))
        NoteType(std::get<int64_t>(attribute.value));
      std::visit(
          [&](const auto& value) {
            if constexpr (requires { value.size(); }) Spend(value.size() / 16);
          },
          attribute.value);
      linked.value = std::move(attribute.value);
    }
    return linked;
  }

  void Expand(const FunctionProto& function, const NodeProto& call, std::vector<AttributeProto> arguments, Scope& scope,
              Block& block) {
    const GraphProto& body = function.body;
    Spend(body.inputs.size() + function.call.attributes.size());
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size())
      Refuse("a call of ", Quoted(call.op), " has too many inputs or outputs");
    arguments.insert(arguments.end(), function.call.attributes.begin(), function.call.attributes.end());
    Scope inner{nullptr, &function.opsets, &arguments, scope.depth + 1};
    for (size_t i = 0; i < body.inputs.size(); ++i)
      inner.slots[body.inputs[i].name] = i < call.inputs.size() ? Use(scope, call.inputs[i]) : kNoSlot;
    for (const NodeProto& node : body.nodes) LinkNode(node, inner, block);
    for (size_t i = 0; i < call.outputs.size(); ++i) scope.slots[call.outputs[i]] = Use(inner, body.outputs[i].name);
  }

  // An initializer decides shapes if one is computed from its values.
  void FindRoles(const Block& block, std::vector<bool>& decides_shapes, std::vector<bool>& is_statistic) const {
    for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
      for (const StepAttribute& attribute : step->attributes) {
        if (attribute.block != nullptr) FindRoles(*attribute.block, decides_shapes, is_statistic);
      }
      const bool passes_on = step->op->kind == Operator::kPure && std::ranges::any_of(step->outputs, [&](int slot) {
                               return slot != kNoSlot && decides_shapes[slot];
                             });
      for (int i = 0; i < std::ssize(step->inputs); ++i) {
        const int slot = step->inputs[i];
        if (slot == kNoSlot) continue;
        if (passes_on || (i < 8 && (step->op->shape_inputs >> i & 1) != 0)) decides_shapes[slot] = true;
        if (i >= 3 && std::string_view(step->op->name) == "BatchNormalization") is_statistic[slot] = true;
      }
    }
  }

  const std::string& path_;
  std::map<std::tuple<std::string, std::string, std::string>, const FunctionProto*> functions_;
  Program program_;
  std::vector<std::pair<int, const TensorProto*>> initializers_;
  std::map<const char*, Tensor> decoded_;
  Names lacking_;
  int64_t parts_ = 0;
};

}  // namespace

Program Link(ModelProto model, const std::string& path, const LoadOnnxOptions& options, TensorList& weights) {
  if (!options.outputs.empty()) model.graph.outputs.clear();
  for (const std::string& name : options.outputs) model.graph.outputs.push_back({name});
  if (model.graph.outputs.empty()) Refuse("it has no outputs");
  KeepNeeded(model.graph, options.outputs.empty());
  Program program = Linker(model, path).Finish(weights);
  Simplify(program);
  return program;
}

}  // namespace spool::internal::onnx
