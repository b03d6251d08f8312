#include <spool/abstract/decorator.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>

namespace spool::internal {

absl::Status CheckPredicate(const TensorSpec& predicate) {
  if (predicate.dtype == DType::kBool && predicate.shape.Product() == 1) return absl::OkStatus();
  return Invalid("the condition must be one bool, but it is ", predicate);
}

bool UnderTransform() { return isa<DecoratorContext>(&CurrentContext()) && !CurrentContext().attracts_ops(); }

std::optional<bool> ReadPredicate(PublicCall& call, const Tensor& predicate) {
  call.Require(predicate);
  call.Check(CheckPredicate(predicate.spec()));
  if (call.failed()) return std::nullopt;
  bool holds = false;
  absl::Status read = predicate.handle()->CopyToHost(&holds);
  if (read.ok()) return holds;

  const auto* wrapper = dyn_cast<WrapperHandle>(predicate.handle());
  while (wrapper != nullptr && wrapper->transparent()) wrapper = dyn_cast<WrapperHandle>(wrapper->value().handle());
  if (wrapper == nullptr) {
    call.Require(MakeTensor<ErrorHandle>(std::move(read), /*seen=*/false));
  } else if (!UnderTransform()) {
    call.Fail(wrapper->StrayError());
  }
  return std::nullopt;
}

absl::Status CheckCarried(const Specs& before, const Specs& after) {
  if (after.size() < before.size()) {
    return Invalid("the body gives ", after.size(), " tensors for ", before.size(), " carried");
  }
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i] != after[i]) {
      return Invalid("carried tensor ", i, " starts as ", before[i], ", but becomes ", after[i]);
    }
  }
  return absl::OkStatus();
}

TensorList CallBack(PublicCall& call, FlatFunction f, TensorList arguments) {
  TensorList results;
  {
    const OriginScope unnamed({});
    results = f(absl::MakeSpan(arguments));
  }
  for (const Tensor& result : results) call.Require(result);
  return results;
}

Tensor StructureError(const char* function) {
  return PublicCall(function).Refuse(
      "a result differs in structure from the one that it stands in for: its containers must keep their sizes and "
      "keys, and its numbers and strings their values. Make a tensor of what changes");
}

}  // namespace spool::internal
