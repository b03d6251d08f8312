#include <spool/abstract/decorator.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/graph/trace/examples.h>
#include <spool/graph/trace/tracer.h>
#include <spool/ops/cast.h>
#include <spool/scalar/lifted_base.h>
#include <spool/scalar/lifted_op.h>

#include <cmath>
#include <numbers>

namespace spool::internal {
namespace {

// Appends the elements of an f64 argument, or else of an example of it, and gives whether they are its own.
bool ReadArgument(const Tensor& argument, PooledVector<double>& elements) {
  const size_t first = elements.size();
  elements.resize(first + argument.size());
  const auto read = [&](const Tensor& x) {
    return x.defined() && x.handle()->CopyToHost(elements.data() + first).ok();
  };
  const auto* wrapper = dyn_cast<WrapperHandle>(argument.handle());
  while (wrapper != nullptr && wrapper->transparent()) wrapper = dyn_cast<WrapperHandle>(wrapper->value().handle());
  if (wrapper == nullptr && read(argument)) return true;
  if (read(ExampleOf(argument))) return false;
  // Numbers that are all different, from a half to one, are in the domain of most code.
  for (size_t i = first; i < elements.size(); ++i)
    elements[i] = 0.5 + std::fmod(std::numbers::phi * static_cast<double>(i + 1), 0.5);
  return false;
}

// A number takes the dtype of the tensors beside it.
DType DTypeOfResults(absl::Span<const Tensor> arguments) {
  DType dtype = DType::kBool;
  for (const Tensor& argument : arguments) {
    if (!isa<ImmediateHandle>(argument.handle())) dtype = Promote(dtype, argument.dtype());
  }
  return IsFloating(dtype) ? dtype : DType::kF64;
}

bool IsAccelerator(Device device) {
  const AbstractContext* context = device && device != Device::Cpu() ? CurrentContext().FindDevice(device) : nullptr;
  return isa<DeviceContext>(context) && !isa<CpuContext>(context);
}

}  // namespace

LiftedBase::LiftedBase(std::shared_ptr<const void> function, bool stateless, int cache_size)
    : recorder_(std::make_shared<Recorder>(std::move(function), !stateless && isa<DecoratorContext>(&CurrentContext()),
                                           cache_size)) {}

void LiftedBase::Call(RealInvoker invoke, absl::Span<const Tensor> arguments, absl::Span<Tensor> results) const {
  PublicCall call("Lift");
  for (const Tensor& argument : arguments) call.Require(argument);
  const Device device = PlacedDevice();
  const bool through_host = IsAccelerator(device);
  TensorList inputs;
  Shapes shapes;
  PooledVector<double> example;
  bool is_known = true;
  for (size_t i = 0; i < arguments.size() && !call.failed(); ++i) {
    const Tensor& input =
        inputs.emplace_back(Cast(through_host ? ToDevice(arguments[i], Device::Cpu()) : arguments[i], DType::kF64));
    call.Allow(CarriesError(input) ? input : Tensor());
    if (input.size() >= ScalarTape::kMaxNodes) call.Refuse("the argument ", arguments[i], " has too many elements");
    shapes.push_back(input.shape());
    if (!call.failed()) is_known &= ReadArgument(input, example);
  }
  if (call.failed()) return std::fill(results.begin(), results.end(), call.error());
  absl::StatusOr<ScalarRecording> recording = recorder_->Record(invoke, shapes, example);
  call.Check(recording.status());
  if (call.failed()) return std::fill(results.begin(), results.end(), call.error());

  using enum CallSite::Use;
  const CallSite::Use use = Tracing() ? kTraced : is_known ? kOnce : kBatched;
  auto site = std::make_shared<CallSite>(recorder_, invoke, use, *std::move(recording));
  CallLifted(std::make_shared<LiftedFunction>(std::move(site)), inputs, results);
  for (Tensor& result : results) {
    result = Cast(result, DTypeOfResults(arguments));
    if (through_host) result = ToDevice(result, device);
  }
}

}  // namespace spool::internal
