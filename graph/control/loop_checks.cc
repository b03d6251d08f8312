#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>

namespace spool::internal {

absl::Status CheckPredicate(const TensorSpec& predicate) {
  if (predicate.dtype == DType::kBool && predicate.shape.Product() == 1) return absl::OkStatus();
  return Invalid("the condition must be one bool, but it is ", predicate);
}

std::optional<bool> ReadPredicate(PublicCall& call, const Tensor& predicate) {
  call.Require(predicate);
  if (const absl::Status status = CheckPredicate(predicate.spec()); !status.ok()) call.Fail(status);
  bool holds = false;
  if (call.failed() || !predicate.handle()->CopyToHost(&holds).ok()) return std::nullopt;
  return holds;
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

TensorList Choose(const Tensor& predicate, TensorSpan a, TensorSpan b) {
  TensorList chosen;
  for (size_t i = 0; i < a.size(); ++i) chosen.push_back(Where(Reshape(predicate, {}), a[i], b[i]));
  return chosen;
}

Tensor StructureError(const char* function) {
  return PublicCall(function).Refuse(
      "a result differs in structure from the one that it stands in for: its containers must keep their sizes and "
      "keys, and its numbers and strings their values. Make a tensor of what changes");
}

}  // namespace spool::internal
