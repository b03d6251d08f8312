#include <spool/plugin/abi.h>

#include "tests/compatibility/check.h"

using namespace spool;  // NOLINT(google-build-using-namespace)

namespace compatibility {
namespace {

constexpr Attr<double> kFactor("factor");
constexpr CpuKernel kScaleKernel{.run =
                                     [](const CpuKernelCall& call) {
                                       call.ParallelFor(call.output().size(), 1, [&](int64_t begin, int64_t end) {
                                         for (int64_t i = begin; i < end; ++i)
                                           call.out<double>()[i] = call.attr(kFactor) * call.in<double>(0)[i];
                                       });
                                       return absl::OkStatus();
                                     },
                                 .takes_strides = false,
                                 .takes_halves = false};
constexpr GradientRule kScaleRule{Formula(Reads::kNothing, [](const Step& s) { return s.attr(kFactor); })};
constexpr OpDef kScale{.name = "Scale",
                       .op_class = OpClass::kElementwise,
                       .inputs = Arity(1),
                       .outputs = 1,
                       .attrs = {&kFactor},
                       .shape_rule = FloatingElementwiseShape,
                       .cpu_kernel = &kScaleKernel,
                       .gradient = &kScaleRule};

constexpr ShapeRule kSameShape = SameAsInputShape;
constexpr ViewRule kSameLayout = [](const AbstractOperation& op, const Shape& shape, ViewLayout& layout) {
  return SameLayoutView(op, shape, layout);
};
constexpr Decomposition kItself = [](const AbstractOperation& op, absl::Span<Tensor> outputs) {
  outputs[0] = op.input(0);
};
constexpr BatchRule kWholeBatch = [](const BatchedOp& op, absl::Span<Tensor> outputs) {
  return outputs[0] = op.Expanded(0), true;
};
constexpr OpDef kSame{.name = "Same",
                      .op_class = OpClass::kLinear,
                      .shape_rule = kSameShape,
                      .view = kSameLayout,
                      .decomposition = kItself,
                      .batching = kWholeBatch};

// Passes and rules read these, and graph files hold their names.
constexpr const AttrKey* kBuiltInAttributes[] = {&attr::kAcrossBatch, &attr::kActivation,   &attr::kAxes,
                                                 &attr::kAxis,        &attr::kBeta1,        &attr::kBeta2,
                                                 &attr::kCeilMode,    &attr::kCentre,       &attr::kCountIncludePad,
                                                 &attr::kDType,       &attr::kDecoupled,    &attr::kDescending,
                                                 &attr::kDevice,      &attr::kDilation,     &attr::kEps,
                                                 &attr::kFunction,    &attr::kGroups,       &attr::kHigh,
                                                 &attr::kIgnoreIndex, &attr::kKeepDims,     &attr::kKernelSize,
                                                 &attr::kLength,      &attr::kLow,          &attr::kOrder,
                                                 &attr::kPadding,     &attr::kCausalOffset, &attr::kReverse,
                                                 &attr::kShape,       &attr::kSizes,        &attr::kSource,
                                                 &attr::kStart,       &attr::kStep,         &attr::kStrict,
                                                 &attr::kStride,      &attr::kTransposed,   &attr::kUpper,
                                                 &attr::kWrap};
constexpr std::string_view kTheirNames =
    "across_batch activation axes axis beta1 beta2 ceil_mode centre count_include_pad dtype decoupled descending "
    "device dilation eps function groups high ignore_index keep_dims kernel_size length low order padding reach "
    "reverse shape sizes source start step strict stride transposed upper wrap ";

// Counts the ops on the tensors that it has marked.
struct CountingContext final : DecoratorContext {
  static constexpr Kind kKind{"CountingContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  struct Marked final : WrapperHandle {
    static constexpr Kind kKind{"Marked", &WrapperHandle::kKind};
    Marked(const Trace& trace, const Tensor& value) : WrapperHandle(kKind, value.spec(), trace, Tensor(value)) {}
    absl::Status StrayError() const override { return absl::FailedPreconditionError("it is marked"); }
  };

  struct Operation final : DecoratorOperation {
    explicit Operation(CountingContext* context) : DecoratorOperation(DecoratorOperation::kKind, context) {}
    absl::Status Execute(absl::Span<Tensor> outputs) override {
      CountingContext& owner = *cast<CountingContext>(&context());
      AbstractOperation& backing = StartBacking();
      for (int i = 0; i < num_inputs(); ++i) {
        const auto* marked = TrackedBy<Marked>(owner.trace, WithoutLeftovers(input(i)));
        owner.count += marked != nullptr ? 1 : 0;
        backing.AddInputArg(TensorArg(marked != nullptr ? marked->value() : input(i)));
      }
      owner.last = origin();
      return backing.Execute(outputs);
    }
  };

  explicit CountingContext(AbstractContext* parent) : DecoratorContext(kKind, parent) {}
  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

  Trace trace;
  int count = 0;
  Origin last;
};

struct Ticket final : Resource {
  static constexpr Kind kKind{"Ticket"};
  Ticket() : Resource(kKind) {}
  std::string Describe() const override { return "ticket"; }
  void Abandon(const absl::Status&) override {}
};

}  // namespace

void UseExtensions() {
  const Tensor x = Constant<double>({1, 2});
  Check(CheckGradients([](const Tensor& y) { return OpCall(kScale, y).Set(kFactor, 3).Run(); }, x));
  Check(Close(Vmap([](const Tensor& y) { return OpCall(kSame, y).Run(); })(x), x));
  GradientRegistry registry = GradientRegistry::Default();
  Check(registry.Remove(ops::kExp));
  Check(registry.Register(
      ops::kExp, GradientRule::Jointly(Reads::kInputs | Reads::kOutput,
                                       [](const Step& s, absl::Span<Tensor> out) { out[0] = s.g() * s.y(); })));
  Check(registry.Lookup("Exp").ok() && !registry.List().empty() && ReadsInput(Reads::kA, 0) &&
        ReadsOutputs(Reads::kOutput));
  std::string names;
  for (const AttrKey* key : kBuiltInAttributes) names += std::string(key->name) + ' ';
  Check(names == kTheirNames);
  const AttrKey* key = &kFactor;
  const Attribute attributes[] = {{key, AttrValue(2.0)}};
  const ResourcePtr ticket = std::make_shared<Ticket>();
  Check(Attrs(attributes)[kFactor] == 2 && ticket->Describe() == "ticket" && ops::kExp.id == ops::PrimitiveId::kExpId &&
        CoreOpId::kCallId == ops::kCall.id);

  const std::unique_ptr<CountingContext, Releaser> counting = MakeContext<CountingContext>(&DefaultContext());
  const ContextPtr other = MakeContext<CpuContext>();
  const FunctionBody body = [](absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) {
    outputs[0] = -inputs[0];
  };
  const FunctionPtr function = MakeFunction("negated", 1, 1, body);
  Check(other->RegisterFunction(function));
  const AbstractFunction& found = *other->FindFunction("negated");
  const OperationPtr op = other->CreateOperation();
  Check(op->Reset(found.name()));
  op->AddInput(x);
  Tensor result;
  Check(op->Execute({&result, 1}));
  const ContextScope scope(*counting);
  const Tensor sum = MakeTensor<CountingContext::Marked>(counting->trace, result) + Immediate(1, DType::kF64);
  const AbstractTensorHandle* handle = sum.handle();
  Check(counting->count == 1 && ToString(counting->last) == "Add" && !isa<ImmediateHandle>(handle) &&
        dyn_cast<StridedHandle>(handle)->dense());

  const SpoolPlugin empty = {sizeof(empty), SPOOL_ABI_VERSION, "empty", nullptr, 0, nullptr, 0, nullptr, 0};
  const Plugin plugin = AddPlugin(empty).value();
  Check(plugin.name() == "empty" && plugin.ops().empty() && plugin.passes().empty() && plugin.schemes().empty() &&
        !plugin.Run("Missing", {x}, {{"factor", 2.0}}).ok() && !LoadPlugin("missing.so").ok());
}

}  // namespace compatibility
