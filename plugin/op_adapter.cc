// A plugin's op as an OpDef.
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/backends/cpu/kernel.h>
#include <spool/base/quoting.h>
#include <spool/gradients/rule.h>
#include <spool/ops/elementwise.h>
#include <spool/plugin/adapters.h>
#include <spool/plugin/builder.h>

#include <absl/strings/ascii.h>

#include <numeric>

namespace spool::internal {
namespace {

// Its functions are the same for every plugin, and find the callbacks through the definition that they are called for.
struct PluginOp : OpDef {
  static const SpoolOp& Of(const OpDef& def) { return static_cast<const PluginOp&>(def).callbacks; }

  SpoolOp callbacks = {};
  std::deque<std::string> names = {};
  std::deque<AttrKey> keys = {};
};

absl::Status PluginShapes(const AbstractOperation& op, absl::Span<TensorSpec> specs) {
  const SpoolOp& callbacks = PluginOp::Of(op.def());
  const bool elementwise = op.def().op_class == OpClass::kElementwise;
  Shape common;
  for (int i = 0; i < op.num_inputs() && elementwise; ++i) {
    if (!BroadcastWith(common, op.input(i).shape())) return Invalid("cannot broadcast ", op.input(i), " to ", common);
  }
  PointerList<SpoolArray> inputs;
  PointerList<SpoolArray> outputs;
  for (int i = 0; i < op.num_inputs(); ++i)
    inputs.Add(ToAbi({op.input(i).dtype(), elementwise ? common : op.input(i).shape()}));
  for (size_t i = 0; i < specs.size(); ++i) outputs.Add(op.num_inputs() > 0 ? inputs[0] : ToAbi(TensorSpec{}));
  PointerList<SpoolAttribute> attributes = ToAbi(op.def(), op.attrs());
  const SpoolCall call = {sizeof(call), inputs.pointers(), outputs.pointers(), attributes.pointers()};
  SPOOL_RETURN_IF_ERROR(CallPlugin([&](SpoolError* error) { return callbacks.shape(callbacks.data, &call, error); }));
  for (size_t i = 0; i < specs.size(); ++i) {
    const absl::StatusOr<TensorSpec> spec = SpecFromAbi(outputs[i]);
    SPOOL_RETURN_IF_ERROR(spec.status());
    if (elementwise && spec->shape != common)
      return Invalid("the op is elementwise, but its shape rule turns ", common, " into ", spec->shape);
    specs[i] = *spec;
  }
  return absl::OkStatus();
}

absl::Status RunPluginKernel(const CpuKernelCall& given) {
  const SpoolOp& callbacks = PluginOp::Of(given.def());
  PointerList<SpoolArray> inputs;
  PointerList<SpoolArray> outputs;
  for (int i = 0; i < given.num_inputs(); ++i) inputs.Add(ToAbi(given.input(i).spec(), given.input(i).data()));
  for (int i = 0; i < given.def().outputs; ++i) outputs.Add(ToAbi(given.output(i).spec(), given.output(i).data()));
  PointerList<SpoolAttribute> attributes = ToAbi(given.def(), given.attrs());
  const SpoolCall call = {sizeof(call), inputs.pointers(), outputs.pointers(), attributes.pointers()};
  return CallPlugin([&](SpoolError* error) { return callbacks.kernel(callbacks.data, &call, error); });
}

// Runs each op at once, in the current context. One that fails gives a tensor with its error, as anywhere else.
class TensorBuilder final : public Builder {
 public:
  std::vector<Tensor> tensors;

 private:
  int64_t num_values() const override { return std::ssize(tensors); }
  TensorSpec SpecOf(ValueId value) const override { return tensors[value].spec(); }

  ValueId AddConstant(Tensor constant) override {
    tensors.push_back(std::move(constant));
    return static_cast<ValueId>(tensors.size()) - 1;
  }

  absl::Status AddNode(GraphNode node, int num_outputs) override {
    tensors.resize(tensors.size() + num_outputs);
    OpCall call(*node.op);
    for (const ValueId input : node.inputs) call.Add(tensors[input]);
    call.SetAll(Attrs(node.attrs)).Run(absl::MakeSpan(tensors).last(num_outputs));
    return absl::OkStatus();
  }
};

void PluginGradient(const Step& step, absl::Span<Tensor> cotangents) {
  const SpoolOp& callbacks = PluginOp::Of(step.def());
  TensorBuilder builder;
  for (int i = 0; i < step.num_inputs(); ++i) builder.tensors.push_back(step.input(i));
  for (int i = 0; i < step.num_outputs(); ++i) builder.tensors.push_back(step.output(i));
  for (int i = 0; i < step.num_outputs(); ++i) builder.tensors.push_back(step.g(i));
  std::vector<SpoolValue> given(builder.tensors.size());
  std::iota(given.begin(), given.end(), 0);
  std::vector<SpoolValue> results(step.num_inputs(), SPOOL_NO_VALUE);
  PointerList<SpoolAttribute> attributes = ToAbi(step.def(), step.attrs());
  const SpoolValue* const outputs = given.data() + step.num_inputs();
  const SpoolGradientCall call = {
      sizeof(call),          &builder,      given.data(), outputs, outputs + step.num_outputs(),
      attributes.pointers(), results.data()};

  absl::Status status =
      builder.Call([&](SpoolError* error) { return callbacks.gradient(callbacks.data, &call, error); });
  for (int i = 0; i < step.num_inputs() && status.ok(); ++i) {
    if (results[i] == SPOOL_NO_VALUE) continue;
    status = builder.CheckValue(results[i]);
    if (status.ok() && step.needs(i)) cotangents[i] = builder.tensors[results[i]];
  }
  if (!status.ok()) std::ranges::fill(cotangents, PublicCall(step.def().name).Fail(status));
}

constexpr CpuKernel kPluginKernel{RunPluginKernel};
constexpr GradientRule kPluginRule = GradientRule::Jointly(Reads::kInputs | Reads::kOutput, PluginGradient);

bool IsIdentifier(const char* text) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return text != nullptr && *text != '\0' && std::ranges::all_of(std::string_view(text), allowed);
}

absl::Status DeclareAttributes(const SpoolOp& op, PluginOp& def) {
  if (op.num_attributes < 0 || op.num_attributes > std::ssize(def.attrs) ||
      (op.num_attributes > 0 && op.attributes == nullptr)) {
    return Invalid("it needs a list of at most ", def.attrs.size(), " attributes");
  }
  for (int64_t i = 0; i < op.num_attributes; ++i) {
    const SpoolAttribute attribute = Completed(op.attributes[i]);
    if (!IsIdentifier(attribute.name) || std::count(def.names.begin() + 1, def.names.end(), attribute.name) > 0 ||
        attribute.type < 0 || attribute.type >= SPOOL_ATTRIBUTE_OPAQUE) {
      return Invalid("attribute ", i, " needs a struct_size, a name of its own and a type");
    }
    const char* name = def.names.emplace_back(attribute.name).c_str();
    def.attrs[i] = &def.keys.emplace_back(AttrKey{name, static_cast<size_t>(attribute.type)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const OpDef>> AdaptOp(const SpoolOp& op) {
  constexpr int64_t kMost = 1 << 16;
  if (!IsIdentifier(op.name)) return Invalid("its name may have only letters, digits and underscores");
  SPOOL_RETURN_IF_ERROR(RequireCallbacks({{"shape", op.shape != nullptr}, {"kernel", op.kernel != nullptr}}));
  const bool elementwise = op.elementwise != 0;
  if (op.num_inputs < (elementwise ? 1 : 0) || op.num_inputs > kMost || op.num_outputs < 1 ||
      op.num_outputs > (elementwise ? 1 : kMost)) {
    return Invalid("it cannot have ", op.num_inputs, " inputs and ", op.num_outputs, " outputs");
  }
  const auto def =
      std::make_shared<PluginOp>(PluginOp{{.name = nullptr,
                                           .op_class = elementwise ? OpClass::kElementwise : OpClass::kGeneral,
                                           .inputs = static_cast<int>(op.num_inputs),
                                           .outputs = static_cast<int>(op.num_outputs),
                                           .shape_rule = PluginShapes,
                                           .cpu_kernel = &kPluginKernel,
                                           .gradient = op.gradient != nullptr ? &kPluginRule : nullptr},
                                          op});
  def->name = def->names.emplace_back(op.name).c_str();
  SPOOL_RETURN_IF_ERROR(DeclareAttributes(op, *def));
  return def;
}

}  // namespace spool::internal
