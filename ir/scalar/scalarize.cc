// The graph is replayed in a context where a tensor is an array of the ids of scalar nodes. So every decomposition
// applies, and an op that only moves elements is run as it is, on the ids.
#include <spool/abstract/decorator.h>
#include <spool/abstract/error.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ir/kernel_description.h>
#include <spool/ir/scalar/scalar_function.h>
#include <spool/ir/scalar/scalarize.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>

#include <algorithm>
#include <numeric>

namespace spool::internal {
namespace {

using Ids = std::vector<ScalarId>;

// The largest tensor, and the most nodes that several lifted calls are unrolled into.
constexpr int64_t kMaxScalarizedElements = 1 << 12;
constexpr int64_t kMaxInlinedNodes = 1 << 15;
// A function of the C library, in additions.
constexpr int64_t kCostOfCall = 8;

class SymbolicHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"SymbolicHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  SymbolicHandle(DType dtype, Tensor ids)
      : AbstractTensorHandle(kKind, {dtype, ids.shape()}, {}), ids_(std::move(ids)) {}

  const Tensor& ids() const { return ids_; }
  absl::Status CopyToHost(void*) const override { return absl::FailedPreconditionError("it has no value yet"); }

 private:
  Tensor ids_;
};

bool IsSymbolic(const Tensor& x) { return isa<SymbolicHandle>(x.handle()); }

Tensor Symbolic(const TensorSpec& spec, const Ids& ids) {
  return MakeTensor<SymbolicHandle>(spec.dtype, Constant(absl::MakeConstSpan(ids), spec.shape));
}

// How many of the op's first inputs it only moves the elements of. Whatever it adds to them is zero.
int CountMovedInputs(const AbstractOperation& op) {
  using enum ops::PrimitiveId;
  const int id = op.def().id;
  if (id == kGatherId) return IsSymbolic(op.input(1)) ? 0 : 1;
  const bool moves = id == kConcatId || id == kSplitId || id == kUnsliceId || id == kUpdateSliceId || id == kFlipId ||
                     id == kPadId || op.def().view != nullptr;
  return moves ? op.num_inputs() : 0;
}

class Scalarizer final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"Scalarizer", &DecoratorContext::kKind};

  Scalarizer(absl::Span<const DType> inputs, int64_t budget)
      : DecoratorContext(kKind, &CurrentContext()), builder_(inputs), budget_(budget) {}

  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

  std::optional<ScalarGraph> Finish(absl::Span<const Tensor> outputs) {
    Ids all;
    for (const Tensor& output : outputs) {
      if (CarriesError(output) || !HasScalars(output.dtype()) || !Spend(output.size())) return std::nullopt;
      for (const ScalarId id : Listed(IdsOf(output))) all.push_back(id);
    }
    return builder_.Finish(all);
  }

 private:
  class Operation final : public AbstractOperation {
   public:
    static constexpr Kind kKind{"ScalarizingOperation"};

    explicit Operation(Scalarizer* owner) : AbstractOperation(kKind, owner) {}

    absl::Status Execute(absl::Span<Tensor> outputs) override {
      // Giving up is nobody's error, so the handler must not see it.
      if (!static_cast<Scalarizer&>(context()).Run(*this, outputs))
        std::ranges::fill(outputs, MakeTensor<ErrorHandle>(absl::UnimplementedError("not scalar"), /*seen=*/true));
      return absl::OkStatus();
    }
  };

  bool Spend(int64_t cost) {
    budget_ -= cost;
    return budget_ >= 0;
  }

  static Ids Listed(const Tensor& ids) { return ids.ToVector<ScalarId>().value_or(Ids(ids.size())); }

  Tensor IdsOf(const Tensor& x) {
    if (IsSymbolic(x)) return cast<SymbolicHandle>(x.handle())->ids();
    Ids ids;
    for (const double element : x.ToVector<double>().value_or(std::vector<double>()))
      ids.push_back(builder_.Constant(element));
    return Constant(absl::MakeConstSpan(ids), x.shape());
  }

  bool Run(const AbstractOperation& op, absl::Span<Tensor> outputs) {
    const OpDef& def = op.def();
    const TensorList inputs = InputsOf(op);
    Specs specs(outputs.size());
    if (std::ranges::any_of(inputs, CarriesError) || def.effects != Effects::kNone) return false;
    if (def.regions != nullptr && def.op_class != OpClass::kFused) return false;
    if (!op.InferOutputs(absl::MakeSpan(specs)).ok()) return false;

    const ContextScope outside(parent());
    if (std::ranges::none_of(inputs, IsSymbolic)) return RunOutside(op, 0, outputs);
    if (const int moved = CountMovedInputs(op); moved > 0) return RunOutside(op, moved, outputs);
    if (const ScalarFunction* function = ScalarFunction::In(op.attrs()))
      return Inline(*function, inputs, specs, outputs);
    const bool has_scalars = HasScalars(specs[0].dtype) && (&def == &ops::kCast || HasScalars(inputs.back().dtype()));
    if (!has_scalars || specs[0].shape.Product() > kMaxScalarizedElements) return false;
    Ids result;
    if (&def == &ops::kCast || IsBuiltInElementwise(def)) {
      result = Map(op, specs[0]);
    } else if (IsReduction(def)) {
      result = Reduce(op, specs[0]);
    } else if (&def == &ops::kMatMul) {
      result = Multiply(inputs[0], inputs[1], specs[0]);
    } else {
      return def.decomposition != nullptr && op.Decompose(outputs).ok();
    }
    if (budget_ >= 0) outputs[0] = Symbolic(specs[0], result);
    return budget_ >= 0;
  }

  // Runs the op on the ids of its first `moved` inputs, and on the others as they are.
  bool RunOutside(const AbstractOperation& op, int moved, absl::Span<Tensor> outputs) {
    const OperationPtr outside = parent().CreateOperation();
    outside->ResetLike(op);
    for (int i = 0; i < op.num_inputs(); ++i) outside->AddInput(i < moved ? IdsOf(op.input(i)) : op.input(i));
    if (!outside->Execute(outputs).ok()) return false;
    for (Tensor& output : outputs) {
      if (moved > 0) output = MakeTensor<SymbolicHandle>(op.input(0).dtype(), output);
    }
    return true;
  }

  Ids Map(const AbstractOperation& op, const TensorSpec& spec) {
    using enum ops::PrimitiveId;
    auto id = static_cast<ScalarOp>(op.def().id);
    DType dtype = op.input(op.num_inputs() - 1).dtype();
    Ids operands[3];
    for (int i = 0; i < 3; ++i)
      operands[i] = i < op.num_inputs() ? Listed(BroadcastTo(IdsOf(op.input(i)), spec.shape)) : Ids(operands[0].size());
    if (id == kCastId && spec.dtype == DType::kBool) {
      id = kNotEqualId;
      dtype = DType::kF64;
    } else if (id == kCastId) {
      if (spec.dtype == DType::kF64 || dtype == DType::kBool) return operands[0];
      dtype = spec.dtype;
    } else if (dtype == DType::kBool && (id == kAddId || id == kMulId)) {
      id = id == kAddId ? kLogicalOrId : kLogicalAndId;
    }
    const bool is_cheap = id == kAddId || id == kSubId || id == kMulId || id == kChainProductId || id == kNegId ||
                          id == kSquareId || id == kWhereId || id == kCastId;
    const bool is_quick = id == kDivId || id == kReciprocalId || id == kAbsId || id == kReluId || IsPredicate(id);
    Spend(spec.shape.Product() * (is_cheap ? 1 : is_quick ? 3 : kCostOfCall));
    for (size_t i = 0; i < operands[0].size() && budget_ >= 0; ++i)
      operands[0][i] = builder_.Apply(id, dtype, operands[0][i], operands[1][i], operands[2][i]);
    return operands[0];
  }

  Ids Reduce(const AbstractOperation& op, const TensorSpec& spec) {
    using enum ops::PrimitiveId;
    const Tensor& x = op.input(0);
    const Axes& reduced = op.attr(attr::kAxes);
    Axes order;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!reduced.Contains(axis)) order.push_back(axis);
    }
    const ScalarOp fold = op.def().id == kMaxId ? kMaximumId : op.def().id == kMinId ? kMinimumId : kAddId;
    Ids result(spec.shape.Product());
    if (result.empty() || !Spend(x.size() * (fold == kAddId ? 1 : 3))) return result;
    const Ids terms = Listed(Permute(IdsOf(x), order.Then(reduced)));
    const size_t count = terms.size() / result.size();
    // A kernel adds in f64 too.
    const DType dtype = fold == kAddId ? DType::kF64 : x.dtype();
    for (size_t i = 0; i < result.size(); ++i) {
      ScalarId& total = result[i];
      for (size_t j = 0; j < count; ++j)
        total = j == 0 ? terms[i * count] : builder_.Apply(fold, dtype, total, terms[i * count + j]);
      if (op.def().id == kMeanId)
        total = builder_.Apply(kDivId, dtype, total, builder_.Constant(static_cast<double>(count)));
      if (dtype != spec.dtype) total = builder_.Apply(kCastId, spec.dtype, total);
    }
    return result;
  }

  Ids Multiply(const Tensor& a, const Tensor& b, const TensorSpec& spec) {
    const int64_t depth = a.dim(-1);
    Ids result(spec.shape.Product());
    if (!Spend(2 * depth * std::ssize(result))) return result;
    const Ids left = Listed(BroadcastTo(Unsqueeze(IdsOf(a), -2), spec.shape.Then(depth)));
    const Ids right = Listed(BroadcastTo(Unsqueeze(Transpose(IdsOf(b)), -3), spec.shape.Then(depth)));
    for (size_t i = 0; i < left.size(); ++i) {
      ScalarId& sum = result[i / depth];
      sum = builder_.Apply(ops::kAddId, spec.dtype, sum, builder_.Apply(ops::kMulId, spec.dtype, left[i], right[i]));
    }
    return result;
  }

  bool Inline(const ScalarFunction& function, const TensorList& inputs, const Specs& specs,
              absl::Span<Tensor> outputs) {
    std::vector<Ids> arrays(inputs.size() + specs.size());
    std::vector<ScalarId*> elements(arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      arrays[i] = i < inputs.size() ? Listed(IdsOf(inputs[i])) : Ids(specs[i - inputs.size()].shape.Product());
      elements[i] = arrays[i].data();
      // The op would have had to copy these too.
      budget_ += std::ssize(arrays[i]);
    }
    const ScalarBatch batch(function, [&](int i) -> const Shape& { return inputs[i].shape(); });
    const int64_t nodes = function.Inline(builder_, batch, {elements.data(), inputs.size()},
                                          absl::MakeSpan(elements).subspan(inputs.size()), kMaxInlinedNodes - inlined_);
    inlined_ += nodes;
    for (size_t i = 0; i < specs.size(); ++i) outputs[i] = Symbolic(specs[i], arrays[inputs.size() + i]);
    return nodes >= 0;
  }

  ScalarBuilder builder_;
  int64_t budget_;
  int64_t inlined_ = 0;
};

}  // namespace

std::optional<ScalarGraph> Scalarize(const Graph& graph, const ScalarBudget& budget) {
  const auto suits = [&](ValueId id) {
    const TensorSpec& spec = graph.values[id].spec;
    return spec.shape.Product() <= kMaxScalarizedElements && !IsHalf(spec.dtype) && !IsComplex(spec.dtype);
  };
  int64_t allowed = budget.per_run;
  for (const GraphNode& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs, suits) || !std::ranges::all_of(node.outputs, suits)) return std::nullopt;
    if (node.op->view == nullptr) allowed += budget.per_node;
  }
  if (!std::ranges::all_of(graph.inputs, suits) || !std::ranges::all_of(graph.outputs, suits)) return std::nullopt;

  const DeviceScope on_host(Device::Cpu());
  std::vector<DType> dtypes;
  TensorList inputs;
  for (const TensorSpec& spec : SpecsOf(graph, graph.inputs)) {
    Ids ids(spec.shape.Product());
    std::iota(ids.begin(), ids.end(), ScalarGraph::Input(std::ssize(dtypes)));
    dtypes.resize(dtypes.size() + ids.size(), spec.dtype);
    inputs.push_back(Symbolic(spec, ids));
  }
  // Inputs are copied a vector at a time.
  Scalarizer scalarizer(dtypes, allowed - std::ssize(dtypes) / 4);
  TensorList outputs(graph.outputs.size());
  {
    const ContextScope scope(scalarizer);
    if (Replay(graph, absl::MakeSpan(inputs), absl::MakeSpan(outputs)).defined()) return std::nullopt;
  }
  return scalarizer.Finish(outputs);
}

}  // namespace spool::internal
