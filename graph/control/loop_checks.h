// What Cond, Scan and While ask of their predicates and of the values that they carry.
#pragma once

#include <spool/graph/control/higher_order.h>

#include <optional>

namespace spool::internal {

absl::Status CheckPredicate(const TensorSpec& predicate);

// Whether an op that is run now reaches a transform, rather than a device, which would only hand it back.
bool UnderTransform();

// Nothing if the predicate is traced or batched, or if it is unfit or has failed, which fails `call`.
std::optional<bool> ReadPredicate(PublicCall& call, const Tensor& predicate);

// `after` may go on past the carried values.
absl::Status CheckCarried(const Specs& before, const Specs& after);

// Calls `f` as the user's code, whose errors do not name the function that is running it. Fails `call` if `f` does.
TensorList CallBack(PublicCall& call, FlatFunction f, TensorList arguments);

}  // namespace spool::internal
