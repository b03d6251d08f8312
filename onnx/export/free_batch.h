// Frees the batch of a model, from its traces at a few sizes.
#pragma once

#include <spool/onnx/export/writer.h>

#include <array>

namespace spool::internal::onnx {

// Two sizes fix a line, and the third tests it. Between the least and the greatest, a bound that a slice stops at
// shows.
inline constexpr std::array<int64_t, 3> kTracedBatches = {2, 41, 1'000'003};

// For writers that wrote the same nodes: more nodes, which compute each of their constants from the first axis of
// `input`. Nothing unless each constant is the same for all, linear in that size, or the reciprocal of that.
std::optional<std::string> ConstantsForAnyBatch(absl::Span<Writer> writers, const std::string& input);

// With -1 where it is the batch, and -2 where it otherwise varies.
Shape ShapeForAnyBatch(absl::Span<const Shape> shapes);

}  // namespace spool::internal::onnx
