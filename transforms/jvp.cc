#include <spool/abstract/execution/public_call.h>
#include <spool/ops/create.h>
#include <spool/transforms/jvp.h>
#include <spool/transforms/jvp_context.h>

namespace spool::internal {
namespace {

Tensor CheckDirections(const char* function, absl::Span<const Tensor> primals, absl::Span<const Tensor> tangents) {
  PublicCall call(function);
  for (const Tensor& primal : primals) call.Require(primal);
  for (const Tensor& tangent : tangents) call.Require(tangent);
  if (primals.size() != tangents.size()) {
    return call.Refuse("got ", tangents.size(), " tangents for ", primals.size(), " tensors");
  }
  for (size_t i = 0; i < primals.size(); ++i) {
    const Tensor& primal = primals[i];
    if (!IsDifferentiable(primal.dtype())) {
      call.Refuse("cannot differentiate with respect to ", primal, ", which is not floating");
    }
    if (primal.spec() != tangents[i].spec()) call.Refuse("the tangent for ", primal, " is ", tangents[i]);
  }
  return call.error();
}

}  // namespace

ValueAndTangent<TensorList, TensorList> FlatJvp(const char* function, FlatFunction f, absl::Span<const Tensor> primals,
                                                absl::Span<const Tensor> tangents, const JvpOptions& options) {
  const Tensor failure = CheckDirections(function, primals, tangents);
  JvpContext context(&CurrentContext(), options.registry != nullptr ? *options.registry : GradientRegistry::Default());
  TensorList duals(primals.size(), failure);
  for (size_t i = 0; i < primals.size() && !failure.defined(); ++i) {
    duals[i] = MakeTensor<DualHandle>(context.trace(), Tensor(WithoutLeftovers(primals[i])), tangents[i]);
  }
  ValueAndTangent<TensorList, TensorList> result;
  {
    const ContextScope scope(context);
    result.value = f(absl::MakeSpan(duals));
  }
  PublicCall call(function);
  for (Tensor& value : result.value) {
    value = WithoutLeftovers(value);
    if (const auto* dual = TrackedBy<DualHandle>(context.trace(), value)) {
      result.tangent.push_back(dual->tangent());
      value = dual->value();
    } else if (isa<WrapperHandle>(value.handle()) && !IsPending(value) && !value.ok()) {
      result.tangent.push_back(call.Fail(value.status()));
    } else {
      result.tangent.push_back(failure.defined() ? failure : ZerosLike(value));
    }
  }
  return result;
}

}  // namespace spool::internal
