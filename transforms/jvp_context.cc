// Few ops have a forward rule. The tangent of any other follows from its class and its one reverse rule.
#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/gradients/chain_rule.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/op_list.h>
#include <spool/tape/recording.h>
#include <spool/transforms/jvp_context.h>

#include <algorithm>

namespace spool::internal {
namespace {

// An op that has run, in terms of the parent's values.
class Linearised {
 public:
  Linearised(const AbstractOperation& op, const JvpContext& context, absl::Span<const Tensor> outputs)
      : op_(op), context_(context), outputs_(outputs) {}

  // Leaves a zero undefined. Runs in the parent context.
  void Tangents(const GradientRule* rule, absl::Span<Tensor> tangents) {
    const OpClass op_class = op_.def().op_class;
    if (op_class == OpClass::kLinear) return OfLinear(tangents);
    if (op_class == OpClass::kBilinear) return OfBilinear(tangents[0]);
    for (int i = 0; i < op_.num_inputs(); ++i) {
      values_.emplace_back(
          StepValue{.saved = Value(i), .node = Dual(i) != nullptr ? i : -1, .dtype = Value(i).dtype()});
    }
    for (const Tensor& output : outputs_) values_.emplace_back(StepValue{.saved = output, .dtype = output.dtype()});
    if (rule != nullptr && rule->forward() != nullptr) return FromForwardRule(*rule, tangents);
    if (op_class == OpClass::kElementwise && rule != nullptr && rule->joint() == nullptr) {
      return FromSlopes(*rule, tangents[0]);
    }
    FromReverseRule(rule, tangents);
  }

 private:
  const DualHandle* Dual(int i) const { return TrackedBy<DualHandle>(context_.trace(), op_.input(i)); }
  const Tensor& Value(int i) const { return Dual(i) != nullptr ? Dual(i)->value() : op_.input(i); }

  Step::Record Record(absl::Span<Tensor> cotangents) const {
    const absl::Span<const StepValue> values(values_);
    return {.def = op_.def(),
            .attrs = op_.attrs(),
            .inputs = values.first(op_.num_inputs()),
            .outputs = values.subspan(op_.num_inputs()),
            .cotangents = cotangents,
            .registry = &context_.registry()};
  }

  void OfLinear(absl::Span<Tensor> tangents) const {
    OpCall call(op_.def());
    for (int i = 0; i < op_.num_inputs(); ++i) {
      if (Dual(i) != nullptr) {
        call.Add(Dual(i)->tangent());
      } else {
        call.Add(IsDifferentiable(Value(i).dtype()) ? ZerosLike(Value(i)) : Value(i));
      }
    }
    call.SetAll(op_.attrs()).Run(tangents);
  }

  void OfBilinear(Tensor& tangent) const {
    Tensor addend = op_.num_inputs() == 3 && Dual(2) != nullptr ? Dual(2)->tangent() : Tensor();
    for (int i = 0; i < 2; ++i) {
      if (Dual(i) == nullptr) continue;
      OpCall product(op_.def(), i == 0 ? Dual(0)->tangent() : Value(0), i == 1 ? Dual(1)->tangent() : Value(1));
      if (addend.defined()) product.Add(std::exchange(addend, {}));
      Accumulate(tangent, product.SetAll(op_.attrs()).Run());
    }
    if (addend.defined()) tangent = BroadcastTo(addend, outputs_[0].shape());
  }

  void FromSlopes(const GradientRule& rule, Tensor& tangent) const {
    // Its slopes would make two passes, one to negate and one to add.
    if (&op_.def() == &ops::kSub && Dual(0) != nullptr && Dual(1) != nullptr &&
        rule.formula(0).compute == GradientRegistry::Default().Find(ops::kSub)->formula(0).compute &&
        rule.formula(1).compute == GradientRegistry::Default().Find(ops::kSub)->formula(1).compute) {
      return OfLinear({&tangent, 1});
    }
    const Step step(Record({}));
    for (int i = 0; i < op_.num_inputs(); ++i) {
      if (Dual(i) != nullptr) Accumulate(tangent, FromFormula(&rule, step, i, Dual(i)->tangent()));
    }
    if (tangent.defined() && tangent.shape() != outputs_[0].shape()) {
      tangent = BroadcastTo(tangent, outputs_[0].shape());
    }
  }

  void FromForwardRule(const GradientRule& rule, absl::Span<Tensor> tangents) const {
    TensorList of_inputs;
    for (int i = 0; i < op_.num_inputs(); ++i) of_inputs.push_back(Dual(i) != nullptr ? Dual(i)->tangent() : Tensor());
    rule.forward()(Step(Record({})), of_inputs, tangents);
  }

  // The reverse rule is linear in the cotangents, so differentiating it with respect to them transposes it.
  void FromReverseRule(const GradientRule* rule, absl::Span<Tensor> tangents) const {
    Recording recording("Jvp", {.registry = &context_.registry()});
    TensorList cotangents;
    for (const Tensor& output : outputs_) {
      cotangents.push_back(ZerosLike(output));
      if (IsDifferentiable(output.dtype())) recording.Watch(cotangents.back());
    }
    const TensorList pulled = recording.Run([&] {
      TensorList of_inputs(op_.num_inputs());
      PullBack(rule, Step(Record(absl::MakeSpan(cotangents))), cotangents[0], absl::MakeSpan(of_inputs));
      return of_inputs;
    });
    TensorList targets;
    TensorList seeds;
    for (int i = 0; i < op_.num_inputs(); ++i) {
      if (Dual(i) == nullptr || !pulled[i].defined()) continue;
      targets.push_back(pulled[i]);
      seeds.push_back(Dual(i)->tangent());
    }
    TensorList pushed = recording.PullBack(targets, seeds);
    auto next = pushed.begin();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (IsDifferentiable(outputs_[i].dtype())) tangents[i] = std::move(*next++);
    }
  }

  const AbstractOperation& op_;
  const JvpContext& context_;
  absl::Span<const Tensor> outputs_;
  SmallVector<StepValue, 4> values_;
};

class JvpOperation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"JvpOperation", &DecoratorOperation::kKind};

  explicit JvpOperation(JvpContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    const auto& owner = *cast<JvpContext>(&context());
    const auto dual = [&](int i) { return TrackedBy<DualHandle>(owner.trace(), input(i)); };
    const GradientRule* rule = owner.registry().Find(def());
    bool tracked = false;
    for (int i = 0; i < num_inputs(); ++i) tracked |= dual(i) != nullptr;
    tracked &= !def().uses_variables() && (rule == nullptr || rule->differentiable());
    if (tracked && def().decomposition != nullptr && (rule == nullptr || def().op_class == OpClass::kFused)) {
      return Decompose(outputs);
    }

    AbstractOperation& backing = StartBacking();
    for (int i = 0; i < num_inputs(); ++i) {
      backing.AddInputArg(dual(i) != nullptr ? dual(i)->value() : (tracked ? input(i) : input_arg(i).Forward()));
    }
    SPOOL_RETURN_IF_ERROR(ExecuteBacking(backing, outputs));
    const auto floating = [](const Tensor& output) {
      return IsDifferentiable(output.dtype()) && !CarriesError(output);
    };
    if (!tracked || std::none_of(outputs.begin(), outputs.end(), floating)) return absl::OkStatus();

    const ContextScope in_parent(owner.parent());
    const OriginScope named(
        {.function = origin().function, .derivative = true, .device = device(), .layer = origin().layer});
    TensorList tangents(outputs.size());
    Linearised(*this, owner, outputs).Tangents(rule, absl::MakeSpan(tangents));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!tangents[i].defined() || !floating(outputs[i])) continue;
      // A tangent that failed spoils only what is later differentiated through it.
      outputs[i] = MakeTensor<DualHandle>(owner.trace(), std::move(outputs[i]), std::move(tangents[i]));
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::Status DualHandle::StrayError() const {
  return absl::FailedPreconditionError(
      "Jvp is tracking this tensor, but cannot see this op. Use the tensor on the thread and in the context of its "
      "Jvp, and pass it to a custom op as an input instead of capturing it. For its value alone, call StopGradient "
      "there first");
}

OperationPtr JvpContext::CreateOperation() { return OperationPtr(new JvpOperation(this)); }

}  // namespace spool::internal
