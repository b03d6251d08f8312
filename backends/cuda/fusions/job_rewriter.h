// JobRewriter: a Rewriter whose new nodes queue a GPU's kernels.
#pragma once

#include <spool/backends/cuda/program/job_function.h>
#include <spool/ir/rewriter.h>
#include <spool/ops/op_list.h>

namespace spool::internal::cuda {

class JobRewriter : public Rewriter {
 public:
  JobRewriter(Gpu& gpu, Graph& graph) : Rewriter(graph), gpu_(gpu) {}

  Gpu& gpu() const { return gpu_; }

  // In these, `queue` computes the outputs.
  bool Replace(absl::Span<const Node> old, std::vector<ValueId> inputs, std::vector<ValueId> outputs, Queue queue) {
    return Rewriter::Replace(old, JobNode(std::move(inputs), std::move(outputs), std::move(queue)));
  }
  void InsertBefore(Node next, std::vector<ValueId> inputs, std::vector<ValueId> outputs, Queue queue) {
    Rewriter::InsertBefore(next, JobNode(std::move(inputs), std::move(outputs), std::move(queue)));
  }

 private:
  GraphNode JobNode(std::vector<ValueId> inputs, std::vector<ValueId> outputs, Queue queue) const {
    FunctionPtr function =
        JobFunction(gpu_, static_cast<int>(inputs.size()), static_cast<int>(outputs.size()), std::move(queue));
    return {&ops::kCall, std::move(inputs), std::move(outputs), {{&attr::kFunction, std::move(function)}}};
  }

  Gpu& gpu_;
};

}  // namespace spool::internal::cuda
