// JobFunction: a node of a GPU's program that queues kernels of its own.
#pragma once

#include <spool/abstract/function.h>
#include <spool/backends/cuda/job.h>

namespace spool::internal::cuda {

// Gives the outputs their tensors, and queues the work. It may take an input that is spare.
using Queue = std::function<void(Job& job, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs)>;

// Runs `queue` in a job that has the inputs' pending checks, and passes those and any error on to the outputs.
void RunJob(Gpu& gpu, absl::FunctionRef<void(Job&)> queue, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs);

FunctionPtr JobFunction(Gpu& gpu, int num_inputs, int num_outputs, Queue queue);

}  // namespace spool::internal::cuda
