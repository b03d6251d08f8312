#include <spool/abstract/error.h>
#include <spool/abstract/execution/deferral.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/layout.h>
#include <spool/backends/cpu/loops/deferred_maps.h>
#include <spool/backends/cpu/loops/fused_lowering.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

using Recipe = FutureHandle::Recipe;

// Empty unless `tensor` is a map that is put off.
Recipe MapBehind(const Tensor& tensor) {
  const auto* future = dyn_cast<FutureHandle>(tensor.handle());
  Recipe recipe = future != nullptr ? future->recipe() : Recipe();
  return recipe.op != nullptr ? recipe : Recipe();
}

// The maps of one shape and context that lead to some values, as a kernel.
class Expression {
 public:
  // If it `consumes` the recipes, no other will need them, and a result may take the place of one of their inputs.
  Expression(const AbstractContext& context, const Shape& shape, bool consumes)
      : device_(cast<CpuContext>(&context)->cpu()), kernel_{.shape = shape}, consumes_(consumes) {}

  void AddOutput(const Recipe& recipe, DType dtype) { kernel_.outputs.push_back(StepFor(recipe, dtype)); }
  // In the order of their making.
  void AddOutput(const Tensor& future) { kernel_.outputs.push_back(ValueOf(future)); }

  // These give errors in tensors.
  TensorList Run() {
    const FusedLoop loop = Lower();
    const Dims strides = StridesIn(loop.shape, LeadingOrder(arrays_, loop.shape));
    TensorList results;
    for (const DType dtype : loop.outputs) {
      const TensorSpec spec{dtype, loop.shape};
      const auto is_spare = [&](const Tensor& input) {
        const auto* stored = dyn_cast<CpuHandle>(input.handle());
        return stored != nullptr && stored->unique() && stored->alone() && stored->spec() == spec &&
               LieAlike(spec.shape, stored->strides(), strides);
      };
      const auto spare =
          results.size() + 1 == loop.outputs.size() ? std::ranges::find_if(inputs_, is_spare) : inputs_.end();
      results.push_back(spare != inputs_.end() ? *spare : device_.Allocate(spec, strides));
      if (!results.back().defined()) return TensorList(loop.outputs.size(), NoRoomFor(spec));
    }
    PooledVector<const StridedHandle*> outputs;
    for (const Tensor& result : results) outputs.push_back(&ArrayOf(result));
    RunFusedLoop(loop, CpuKernelCall(device_, ops::kFusedLoop, {}, arrays_, outputs));
    return results;
  }

  Tensor Reduce(const AbstractOperation& reduction, const TensorSpec& spec) {
    const Axes& axes = reduction.attr(attr::kAxes);
    kernel_.reduction = {&reduction.def(), axes, spec};
    const FusedLoop loop = Lower();
    Tensor result = device_.Allocate(spec, StridesOfReduction(arrays_, loop.shape, axes, spec.shape));
    if (!result.defined()) return NoRoomFor(spec);
    RunFusedReduction(loop, CpuKernelCall(device_, reduction.def(), reduction.attrs(), arrays_, {&ArrayOf(result)}));
    return result;
  }

 private:
  static Tensor NoRoomFor(const TensorSpec& spec) {
    return ErrorTensor(Prefixed(ToString(ambient.origin), OutOfMemory(spec)));
  }

  // Until the kernel is lowered, the steps count up from 0 and the inputs down from -1.
  int AddStep(const OpDef& op, PooledVector<int> operands, DType dtype) {
    kernel_.steps.push_back({&op, std::move(operands)});
    kernel_.dtypes.push_back(dtype);
    return static_cast<int>(kernel_.steps.size()) - 1;
  }

  int ValueOf(const Tensor& tensor) {
    const auto* future = dyn_cast<FutureHandle>(tensor.handle());
    if (future != nullptr && future->fulfilled()) return ValueOf(future->Await());
    if (future == nullptr) {
      const auto known = std::ranges::find(inputs_, tensor.handle(), &Tensor::handle) - inputs_.begin();
      if (known == std::ssize(inputs_)) inputs_.push_back(tensor);
      return -1 - static_cast<int>(known);
    }
    for (const auto& [known, value] : futures_) {
      if (known.handle() == future) return value;
    }
    const int value = StepFor(consumes_ ? future->TakeRecipe() : future->recipe(), tensor.dtype());
    futures_.emplace_back(tensor, value);
    return value;
  }

  // Only a cast has f16 or bf16 on either side.
  int StepFor(const Recipe& recipe, DType dtype) {
    if (recipe.op == &ops::kCast) return AddStep(ops::kCast, {ValueOf(recipe.inputs[0])}, dtype);
    PooledVector<int> operands;
    for (int i = 0; i < recipe.op->inputs.least; ++i) {
      const Tensor& input = recipe.inputs[i];
      if (!IsHalf(input.dtype())) {
        operands.push_back(ValueOf(input));
      } else if (const auto* immediate = dyn_cast<ImmediateHandle>(input.handle())) {
        operands.push_back(ValueOf(Immediate(immediate->number(), DType::kF32)));
      } else {
        operands.push_back(AddStep(ops::kCast, {ValueOf(input)}, DType::kF32));
      }
    }
    const int result = AddStep(*recipe.op, std::move(operands), Widened(dtype));
    return IsHalf(dtype) ? AddStep(ops::kCast, {result}, dtype) : result;
  }

  FusedLoop Lower() {
    kernel_.num_inputs = static_cast<int>(inputs_.size());
    const auto renumber = [&](int& value) { value = value < 0 ? -1 - value : kernel_.num_inputs + value; };
    for (KernelDescription::Step& step : kernel_.steps) std::ranges::for_each(step.operands, renumber);
    std::ranges::for_each(kernel_.outputs, renumber);
    for (const Tensor& input : inputs_) {
      kernel_.dtypes.insert(kernel_.dtypes.begin() + std::ssize(arrays_), input.dtype());
      arrays_.push_back(&ArrayOf(input));
    }
    return LowerLoop(std::move(kernel_));
  }

  const CpuDevice& device_;
  KernelDescription kernel_;
  bool consumes_;
  TensorList inputs_;
  PooledVector<const StridedHandle*> arrays_;
  PooledVector<std::pair<Tensor, int>> futures_;
};

// The first error among the inputs of the maps that lead to a value, or an undefined tensor. Only a map that has run
// since they were put off can have one.
Tensor ErrorBefore(const Recipe& recipe) {
  TensorList reached;
  const auto reach_inputs = [&](const Recipe& map) {
    for (const Tensor& input : map.inputs) {
      if (isa<FutureHandle>(input.handle()) && std::ranges::count(reached, input.handle(), &Tensor::handle) == 0)
        reached.push_back(input);
    }
  };
  reach_inputs(recipe);
  for (size_t i = 0; i < reached.size(); ++i) {  // NOLINT(modernize-loop-convert): the list grows.
    const auto* future = cast<FutureHandle>(reached[i].handle());
    if (!future->fulfilled()) {
      reach_inputs(future->recipe());
    } else if (CarriesError(future->Await())) {
      return future->Await();
    }
  }
  return {};
}

Tensor RunRecipe(const FutureHandle& future, const Recipe& recipe) {
  if (Tensor error = ErrorBefore(recipe); error.defined()) return error;
  Expression expression(*recipe.context, future.shape(), /*consumes=*/false);
  expression.AddOutput(recipe, future.dtype());
  return std::move(expression.Run()[0]);
}

// Leaves those of the futures that still wait, and that anything but the others refers to.
void KeepNeeded(TensorList& futures) {
  for (size_t i = futures.size(); i-- > 0;) {
    if (futures[i].handle()->unique() || cast<FutureHandle>(futures[i].handle())->fulfilled()) futures[i] = {};
  }
  std::erase_if(futures, [](const Tensor& future) { return !future.defined(); });
  PooledVector<int64_t> known(futures.size(), 1);
  for (const Tensor& future : futures) {
    const Recipe recipe = MapBehind(future);
    for (const Tensor& input : recipe.inputs) {
      const auto found = std::ranges::find(futures, input.handle(), &Tensor::handle);
      if (found != futures.end()) ++known[found - futures.begin()];
    }
  }
  for (size_t i = 0; i < futures.size(); ++i) {
    if (futures[i].handle()->references() == known[i]) futures[i] = {};
  }
  std::erase_if(futures, [](const Tensor& future) { return !future.defined(); });
}

void FinishMaps(TensorList futures) {
  KeepNeeded(futures);
  // Awaiting one that has an error before it settles it.
  std::erase_if(futures, [](const Tensor& future) {
    return ErrorBefore(MapBehind(future)).defined() && CarriesError(Awaited(future));
  });
  while (!futures.empty()) {
    const AbstractContext* const context = MapBehind(futures[0]).context;
    const Shape shape = futures[0].shape();
    TensorList together;
    std::erase_if(futures, [&](const Tensor& future) {
      if (future.shape() != shape || MapBehind(future).context != context) return false;
      together.push_back(future);
      return true;
    });
    Expression expression(*context, shape, /*consumes=*/true);
    for (const Tensor& future : together) expression.AddOutput(future);
    TensorList values = expression.Run();
    for (size_t i = 0; i < values.size(); ++i) cast<FutureHandle>(together[i].handle())->Fulfil(std::move(values[i]));
  }
}

bool WaitsIn(const AbstractContext& context, const Tensor& tensor) { return MapBehind(tensor).context == &context; }

bool DeferMap(AbstractOperation& op, absl::Span<Tensor> outputs) {
  double most_elements = 1;
  for (int i = 0; i < op.num_inputs(); ++i) most_elements *= static_cast<double>(op.input(i).size());
  TensorSpec spec;
  if (most_elements < Deferral::kMinElements || !op.InferOutputs({&spec, 1}).ok() ||
      spec.shape.Product() < Deferral::kMinElements) {
    return false;
  }
  const Device here = cast<CpuContext>(&op.context())->device();
  Recipe recipe{.run = RunRecipe, .op = &op.def(), .context = &op.context()};
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Tensor& given = op.input(i);
    const bool joins = given.shape() == spec.shape && WaitsIn(op.context(), given);
    const Tensor& input = recipe.inputs[i] = joins ? given : Awaited(given);
    if (!joins && !isa<ImmediateHandle>(input.handle()) && !(isa<CpuHandle>(input.handle()) && input.device() == here))
      return false;
  }
  outputs[0] = MakeTensor<FutureHandle>(spec, here, std::move(recipe));
  ambient.deferral->Add(outputs[0], FinishMaps);
  return true;
}

bool ReduceMaps(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  TensorSpec spec;
  const Recipe recipe = MapBehind(op.input(0));
  if (!op.InferOutputs({&spec, 1}).ok() || ErrorBefore(recipe).defined()) return false;
  Expression expression(op.context(), op.input(0).shape(), /*consumes=*/false);
  expression.AddOutput(recipe, op.input(0).dtype());
  outputs[0] = expression.Reduce(op, spec);
  return true;
}

}  // namespace

bool Defer(AbstractOperation& op, absl::Span<Tensor> outputs) {
  const OpDef& def = op.def();
  if (outputs.size() != 1) return false;
  if (IsBuiltInElementwise(def)) return DeferMap(op, outputs);
  if (op.num_inputs() != 1) return false;
  if (&def == &ops::kCast)
    return !ambient.cast_hints.may_wait && ambient.cast_hints.earlier == nullptr && DeferMap(op, outputs);
  if (!WaitsIn(op.context(), op.input(0))) return false;
  if (&def != &ops::kStopGradient) return IsReduction(def) && ReduceMaps(op, outputs);
  outputs[0] = op.input(0);
  return true;
}

}  // namespace spool::internal
