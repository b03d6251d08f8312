// What a GPU does in one call that a graph does in several nodes. A value between those is not rounded to f16 or bf16.
#pragma once

#include <spool/backends/cuda/fusions/rewriter.h>

namespace spool::internal::cuda {

using Fusion = void (*)(Rewriter& graph);

// A norm with a residual, a Relu or a cast. BatchNorm measures once, for itself, its running statistics and its
// gradient.
void FuseNorms(Rewriter& graph);
// The gradient of any other norm, from a narrow cotangent, with that of a residual and a cast.
void FuseNormGradients(Rewriter& graph);
// A class loss with its gradient, which takes the place of the logits.
void FuseLosses(Rewriter& graph);
// Attention keeps what its gradient needs, and that writes its results where they are joined.
void FuseAttention(Rewriter& graph);
// Products of f16 or bf16: with a Gelu or its slope, with an f32 residual, and with f32 results.
void FuseGelus(Rewriter& graph);
void FuseResiduals(Rewriter& graph);
void FuseWideResults(Rewriter& graph);
// The casts of many weights, and of their gradients.
void BatchCasts(Rewriter& graph);

}  // namespace spool::internal::cuda
