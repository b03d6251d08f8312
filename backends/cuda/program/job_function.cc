#include <spool/abstract/error.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/program/job_function.h>

namespace spool::internal::cuda {
namespace {

class Function final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"JobFunction"};

  Function(Gpu& gpu, int num_inputs, int num_outputs, Queue queue)
      : AbstractFunction(kKind, "Compile", num_inputs, num_outputs), gpu_(gpu), queue_(std::move(queue)) {}

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    TensorList copies(inputs.begin(), inputs.end());
    RunTaking(absl::MakeSpan(copies), outputs);
  }

  void RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    RunJob(
        gpu_, [&](Job& job) { queue_(job, inputs, outputs); }, inputs, outputs);
  }

  Gpu& gpu_;
  Queue queue_;
};

}  // namespace

void RunJob(Gpu& gpu, absl::FunctionRef<void(Job&)> queue, absl::Span<const Tensor> inputs,
            absl::Span<Tensor> outputs) {
  Job job(gpu);
  for (const Tensor& input : inputs) {
    const Tensor earlier = CarriesError(input) ? input : job.DependOn(input);
    if (earlier.defined()) return std::fill(outputs.begin(), outputs.end(), earlier);
  }
  if (job.ok()) queue(job);
  if (!job.ok()) {
    const Tensor error =
        ErrorTensor(Prefixed(ambient.origin.function != nullptr ? ToString(ambient.origin) : "Compile", job.status()));
    return std::fill(outputs.begin(), outputs.end(), error);
  }
  for (const Tensor& output : outputs) {
    if (output.defined()) cast<CudaHandle>(output.handle())->set_pending_checks(job.pending_checks());
  }
}

FunctionPtr JobFunction(Gpu& gpu, int num_inputs, int num_outputs, Queue queue) {
  return std::make_shared<const Function>(gpu, num_inputs, num_outputs, std::move(queue));
}

}  // namespace spool::internal::cuda
