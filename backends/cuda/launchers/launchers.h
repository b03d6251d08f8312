// Which code queues the kernels of which op.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cuda/job.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

namespace spool::internal::cuda {

// The arguments of a launcher. They have passed the op's shape rule. Not all the outputs are empty.
class Call {
 public:
  Call(const AbstractOperation& op, absl::Span<const Tensor> outputs) : op_(op), outputs_(outputs) {}

  const AbstractOperation& op() const { return op_; }
  bool Is(const OpDef& def) const { return &op_.def() == &def; }
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return op_.attr(key);
  }
  Array input(int i) const { return Array(op_.input(i)); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  Array output(int i = 0) const { return Array(outputs_[i]); }

 private:
  const AbstractOperation& op_;
  absl::Span<const Tensor> outputs_;
};

struct Launcher {
  void (*launch)(Job& job, const Call& call);
  // The strides of a result that is yet to be allocated. Without this, all are dense.
  Dims (*lay_out)(Job& job, const AbstractOperation& op, const TensorSpec& result) = nullptr;
};

// Null for a view, an op on variables, a factorisation, and any op that is left to its decomposition.
const Launcher* FindLauncher(const AbstractOperation& op);
// For ops::kFft. Null if cuFFT is missing, or refuses it.
const Launcher* FindFftLauncher(Gpu& gpu, const AbstractOperation& op);

void LaunchElementwise(Job& job, const Call& call);
void LaunchTimesSlope(Job& job, const Call& call);
void LaunchCast(Job& job, const Call& call);
void LaunchIota(Job& job, const Call& call);
void LaunchUnslice(Job& job, const Call& call);
void LaunchUpdateSlice(Job& job, const Call& call);
void LaunchConcat(Job& job, const Call& call);
void LaunchDraw(Job& job, const Call& call);
void LaunchReduce(Job& job, const Call& call);
void LaunchArgExtreme(Job& job, const Call& call);
void LaunchArgSort(Job& job, const Call& call);
void LaunchCumulative(Job& job, const Call& call);
void LaunchGather(Job& job, const Call& call);
void LaunchScatter(Job& job, const Call& call);
void LaunchCheckDivisor(Job& job, const Call& call);
void LaunchCheckRange(Job& job, const Call& call);
void LaunchAssert(Job& job, const Call& call);
void LaunchAllFinite(Job& job, const Call& call);
void LaunchFlip(Job& job, const Call& call);
void LaunchMatMul(Job& job, const Call& call);
void LaunchLinear(Job& job, const Call& call);
void LaunchLinearGrad(Job& job, const Call& call);
void LaunchConv(Job& job, const Call& call);
void LaunchPool(Job& job, const Call& call);
void LaunchSoftmax(Job& job, const Call& call);
void LaunchClassLoss(Job& job, const Call& call);
void LaunchNormalize(Job& job, const Call& call);
void LaunchTrackMoments(Job& job, const Call& call);
void LaunchAttention(Job& job, const Call& call);
void LaunchAdam(Job& job, const Call& call);

Dims LayOutConv(Job& job, const AbstractOperation& op, const TensorSpec& result);
Dims LayOutAttention(Job& job, const AbstractOperation& op, const TensorSpec& result);

// What several of them use.

// For an update: gives output `i` the elements of input `i`, unless the two are the same memory.
void CopyUnlessInPlace(Job& job, const Call& call, int i);

// Gives the losses, the gradient, or both, which may lie where the logits do.
struct ClassLossArrays {
  Array logits, classes, cotangent, losses, gradient;
};
void QueueClassLoss(Job& job, const Origin& origin, int64_t ignored, const ClassLossArrays& arrays);
Dims StridesOfLogitsGradient(const Array& logits);

// Whether convolutions in `dtype` are best with their channels last.
bool PrefersChannelsLast(Job& job, DType dtype);

}  // namespace spool::internal::cuda
