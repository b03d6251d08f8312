// The order in which the axes of an array lie in memory. An order lists the axes from the outermost in.
#pragma once

#include <spool/abstract/shape.h>

namespace spool::internal {

// Whether some element stands for several.
bool IsBroadcast(const Shape& shape, const Dims& strides);

// Row-major for an array that is broadcast.
Axes OrderOf(const Shape& shape, const Dims& strides);
// For [batch, channel, ...].
inline Axes ChannelsLast(int rank) { return Axes::Iota(rank).Without(1).Then(1); }
// What is left of `order` for an array without the axes in `dropped`.
Axes OrderWithout(const Axes& order, const Axes& dropped);

// With no gaps.
Dims StridesIn(const Shape& shape, const Axes& order);
// Whether two sets of strides put each element in the same place.
bool LieAlike(const Shape& shape, const Dims& a, const Dims& b);

}  // namespace spool::internal
