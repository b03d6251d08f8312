// Normalisation in f32 with the channels last, and the ops in which a compiled BatchNorm measures its input only once.
#pragma once

#include <spool/backends/cpu/kernel.h>

namespace spool::internal {

inline constexpr int64_t kFewestColumns = 8;

// Whether the input of a Normalize or of its gradient lies so, and has statistics over several of its rows.
bool SuitsColumns(const StridedHandle& x, Attrs attrs);
absl::Status NormalizeColumns(const CpuKernelCall& call);

// Only programs have these. They take the attributes of Normalize, across a batch and on axis 1.
// (x) -> f64[2, channels]: the means and the variances.
extern const OpDef kBatchMoments;
// (x, weight, bias, moments, optional residual) -> y. It has a Relu if it has an `activation`.
extern const OpDef kNormalizeBatch;
// (x, weight, cotangent, moments, optional mask, optional second cotangent) -> those of (x, weight, bias), and if there
// is a fourth result, the whole cotangent. That is zero where the mask is.
extern const OpDef kNormalizeBatchGrad;
// TrackMoments, from the moments of `length` values in place of x.
extern const OpDef kTrackBatchMoments;

}  // namespace spool::internal
