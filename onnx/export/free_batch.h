// Frees the batch of a model, from its traces at a few sizes.
#pragma once

#include <spool/onnx/export/writer.h>

#include <array>

namespace spool::internal::onnx {

// Two sizes fix a line, and the third tests it. Between the least and the greatest, a bound that a slice stops at
// shows.
inline constexpr std::array<int64_t, 3> kTracedBatches = {2, 41, 1'000'003};

// Nodes that compute each of the writers' constants from the first axis of `input`, for any size of it. Nothing unless
// they all wrote the same nodes, and each constant is the same, linear in that size, or the reciprocal of that.
std::optional<std::string> ConstantsForAnyBatch(absl::Span<Writer> writers, const std::string& input);

// With -1 where it is the batch, and -2 where it otherwise varies.
Shape ShapeForAnyBatch(absl::Span<const Shape> shapes);

}  // namespace spool::internal::onnx
