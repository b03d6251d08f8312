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
                       .inputs = 1,
                       .outputs = 1,
                       .attrs = {&kFactor},
                       .shape_rule = FloatingElementwiseShape,
                       .cpu_kernel = &kScaleKernel,
                       .gradient = &kScaleRule};

constexpr OpDef kSame{
    .name = "Same",
    .op_class = OpClass::kLinear,
    .shape_rule = SameAsInputShape,
    .decomposition = [](const AbstractOperation& op, absl::Span<Tensor> outputs) { outputs[0] = op.input(0); },
    .batching =
        [](const BatchedOp& op, absl::Span<Tensor> outputs) {
          outputs[0] = op.Expanded(0);
          return true;
        }};

struct CountingContext final : DecoratorContext {
  static constexpr Kind kKind{"CountingContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  struct Operation final : DecoratorOperation {
    explicit Operation(CountingContext* context) : DecoratorOperation(DecoratorOperation::kKind, context) {}

    absl::Status Execute(absl::Span<Tensor> outputs) override {
      cast<CountingContext>(&context())->count += num_inputs();
      AbstractOperation& backing = StartBacking();
      for (int i = 0; i < num_inputs(); ++i) backing.AddInput(input(i));
      return backing.Execute(outputs);
    }
  };

  explicit CountingContext(AbstractContext* parent) : DecoratorContext(kKind, parent) {}
  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

  int count = 0;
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
  Check(registry.Lookup("Exp").ok() && !registry.List().empty());

  CpuContext other;
  const auto negate = [](absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) { outputs[0] = -inputs[0]; };
  Check(other.RegisterFunction(MakeFunction("negated", 1, 1, negate)));
  const OperationPtr op = other.CreateOperation();
  Check(op->Reset(other.FindFunction("negated")->name()));
  op->AddInput(x);
  Tensor result;
  Check(op->Execute({&result, 1}));

  CountingContext counting(&CurrentContext());
  const ContextScope scope(counting);
  Check(Close(result + x, Zeros(2, DType::kF64)) && counting.count > 0 && isa<CountingContext>(&CurrentContext()));

  const SpoolPlugin empty = {sizeof(empty), SPOOL_ABI_VERSION, "empty", nullptr, 0, nullptr, 0, nullptr, 0};
  const Plugin plugin = AddPlugin(empty).value();
  Check(plugin.name() == "empty" && plugin.ops().empty() && plugin.passes().empty() && plugin.schemes().empty() &&
        !plugin.Run("Missing", {x}, {{"factor", 2.0}}).ok() && !LoadPlugin("missing.so").ok());
}

}  // namespace compatibility
