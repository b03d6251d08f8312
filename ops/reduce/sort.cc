#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/ops/attributes.h>
#include <spool/ops/batching.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/op_list.h>
#include <spool/ops/shape_rules.h>
#include <spool/ops/sort.h>

namespace spool {
namespace {

using internal::PublicCall;

absl::Status ArgSortShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Tensor& x = op.input(0);
  const int64_t axis = op.attr(attr::kAxis);
  const int64_t length = op.attr(attr::kLength);
  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(x, axis));
  if (length < 0 || length > x.dim(axis))
    return internal::Invalid("cannot take ", length, " entries from axis ", axis, " of ", x);
  outputs[0] = {DType::kI64, x.shape().With(axis, length)};
  return absl::OkStatus();
}

Tensor FirstInOrder(const char* function, const Tensor& x, const SortOptions& options, int64_t length) {
  PublicCall call(function, x);
  const int along = call.Axis(x, options.axis);
  if (call.failed()) return call.error();
  if (x.rank() == 0) return Squeeze(FirstInOrder(function, Reshape(x, {1}), {}, length), 0);
  return OpCall(ops::kArgSort, x)
      .Set(attr::kAxis, along)
      .Set(attr::kDescending, options.descending)
      .Set(attr::kLength, length)
      .Run();
}

}  // namespace

// (x) -> the first `length` of the indices that sort it.
constinit const OpDef ops::kArgSort{.name = "ArgSort",
                                    .id = kArgSortId,
                                    .attrs = {&attr::kAxis, &attr::kDescending, &attr::kLength},
                                    .shape_rule = ArgSortShape,
                                    .batching = internal::OneMoreAxis};

Tensor ArgSort(const Tensor& x, const SortOptions& options) {
  return FirstInOrder("ArgSort", x, options, x.rank() > 0 ? x.dim(options.axis) : 1);
}

Tensor Sort(const Tensor& x, const SortOptions& options) {
  const PublicCall call("Sort");
  return TakeAlongAxis(x, ArgSort(x, options), options.axis);
}

TopKResult TopK(const Tensor& x, int64_t k, int64_t axis) {
  const PublicCall call("TopK");
  const Tensor indices = FirstInOrder("TopK", x, {.axis = axis, .descending = true}, k);
  return {TakeAlongAxis(x, indices, axis), indices};
}

}  // namespace spool
