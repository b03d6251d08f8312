// Which code queues the kernels of which op.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/kernels/axis.h>
#include <spool/ops/attributes.h>
#include <spool/ops/op_list.h>

#include <functional>

namespace spool::internal::cuda {

// The arguments of a launcher. They have passed the op's shape rule. The outputs are dense, and not all are empty.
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

using Launcher = void (*)(Job& job, const Call& call);

// Null for a view, an op on variables, a factorisation, and any op that is left to its decomposition.
Launcher FindLauncher(const AbstractOperation& op);

void LaunchElementwise(Job& job, const Call& call);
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
void LaunchFlip(Job& job, const Call& call);
void LaunchMatMul(Job& job, const Call& call);
void LaunchLinear(Job& job, const Call& call);
void LaunchLinearGrad(Job& job, const Call& call);
void LaunchConv(Job& job, const Call& call);
void LaunchPool(Job& job, const Call& call);
void LaunchSoftmax(Job& job, const Call& call);
void LaunchClassLoss(Job& job, const Call& call);
void LaunchNormalize(Job& job, const Call& call);
void LaunchAttention(Job& job, const Call& call);
void LaunchAdam(Job& job, const Call& call);

// What several of them use.

Lines LinesAlong(const Shape& shape, int64_t axis);
// For an update: gives output `i` the elements of input `i`, unless the two are the same memory.
void CopyUnlessInPlace(Job& job, const Call& call, int i);

// Queues a kernel that stands in for a FoldKernel. Its positions count through the axes in their FoldOrder.
using FoldPass = std::function<void(const Job::Grid& grid, const FoldParams& params)>;
Axes FoldOrder(int rank, const Axes& axes);

// Runs a Sum, Mean, Max or Min. If there is a `first_pass`, that computes the elements, and `x` only describes them.
void Reduce(Job& job, const OpDef& op, const Array& x, const Axes& axes, const Array& output,
            const FoldPass& first_pass = nullptr);
// For each line of `keys`, the entries in their stable order: i64[lines.count, lines.size].
Array SortedOrder(Job& job, const Array& keys, const Lines& lines, bool descending);

inline void Multiply(Job& job, const Array& a, const Array& b, const Array& c, bool accumulate = false) {
  job.gpu().blas().Multiply(job, a, b, c, accumulate);
}

}  // namespace spool::internal::cuda
