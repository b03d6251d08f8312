// Results that are computed one way, and differentiated another.
#pragma once

#include <spool/graph/control/higher_order.h>

#include <functional>

namespace spool::internal {

// `results`, with the derivatives of surrogate(arguments), which gives nearly the same. That is called only for a
// derivative, and must capture no tensor that a transform tracks.
TensorList WithSurrogate(TensorSpan arguments, TensorSpan results, std::function<TensorList(TensorSpan)> surrogate);

}  // namespace spool::internal
