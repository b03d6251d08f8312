// What a GPU does in one call that a graph does in several nodes. A value between those is not rounded to f16 or bf16.
#pragma once

#include <spool/backends/cuda/fusions/job_rewriter.h>

namespace spool::internal::cuda {

using Fusion = void (*)(JobRewriter& graph);

// A norm with a residual, a Relu or a cast. BatchNorm measures once, for itself, its running statistics and its
// gradient.
void FuseNorms(JobRewriter& graph);
// The gradient of any other norm, from a narrow cotangent, with that of a residual and a cast.
void FuseNormGradients(JobRewriter& graph);
// A class loss with its gradient, which takes the place of the logits.
void FuseLosses(JobRewriter& graph);
// Attention keeps what its gradient needs, and that writes its results where they are joined.
void FuseAttention(JobRewriter& graph);
// Products of f16 or bf16: with a Gelu or its slope, with an f32 residual, and with f32 results.
void FuseGelus(JobRewriter& graph);
void FuseResiduals(JobRewriter& graph);
void FuseWideResults(JobRewriter& graph);
// The casts of many weights, and of their gradients.
void BatchCasts(JobRewriter& graph);

}  // namespace spool::internal::cuda
