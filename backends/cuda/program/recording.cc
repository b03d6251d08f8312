#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/program/recording.h>

namespace spool::internal::cuda {
namespace {

// Takes blocks from the GPU's allocator, and keeps them for as long as a graph may use them.
class KeptMemory final : public MemorySource {
 public:
  explicit KeptMemory(Allocator& allocator) : allocator_(allocator) {}

  void* Obtain(int64_t bytes) override { return blocks_.emplace_back(allocator_.Allocate(bytes)).data(); }
  void Return(void*) override {}
  bool wants_splitting() const override { return allocator_.splits(); }

 private:
  Allocator& allocator_;
  std::vector<Buffer> blocks_;
};

}  // namespace

const void* AddressOf(const Tensor& tensor) {
  const auto* handle = dyn_cast<CudaHandle>(tensor.handle());
  return handle != nullptr && handle->dense() ? handle->data() : nullptr;
}

std::unique_ptr<Recording> Recording::Of(Gpu& gpu, Work work, absl::Span<const Tensor> inputs,
                                         const std::vector<bool>& moves) {
  auto recording = std::make_unique<Recording>(gpu);
  if (!recording->Record([&] { return recording->Queue(work, inputs, moves); })) return nullptr;
  return recording;
}

Recording::Recording(Gpu& gpu) : gpu_(gpu), pool_(Allocator::Create(std::make_unique<KeptMemory>(gpu.allocator()))) {}

// The driver lets a queued run finish, and the blocks are reused in the stream's order. A library's plan has to wait.
Recording::~Recording() {
  const Gpu::Lock lock(gpu_);
  if (graph_ != nullptr) SPOOL_CUDA(cudaGraphExecDestroy, graph_).IgnoreError();
  const bool last = std::ranges::any_of(plans_, [](const auto& plan) { return plan.use_count() == 1; });
  if (last && gpu_.capture() == nullptr) SPOOL_CUDA(cudaStreamSynchronize, gpu_.stream()).IgnoreError();
}

bool Recording::Record(absl::FunctionRef<bool()> queue) {
  fault_.emplace(pool_->Allocate(sizeof(Fault)));
  Capture capture{pool_.get(), fault()};
  if (capture.fault == nullptr || !SPOOL_CUDA(cudaMemsetAsync, capture.fault, 0, sizeof(Fault), gpu_.stream()).ok() ||
      !SPOOL_CUDA(cudaStreamBeginCapture, gpu_.stream(), cudaStreamCaptureModeRelaxed).ok()) {
    return false;
  }
  cudaGraph_t graph = nullptr;
  bool recorded = false;
  {
    // The error handler may throw.
    const auto end = [&](Capture*) {
      gpu_.set_capture(nullptr);
      recorded &= SPOOL_CUDA(cudaStreamEndCapture, gpu_.stream(), &graph).ok();
      recorded = recorded && SPOOL_CUDA(cudaGraphInstantiate, &graph_, graph, 0).ok();
      if (graph != nullptr) SPOOL_CUDA(cudaGraphDestroy, graph).IgnoreError();
    };
    const std::unique_ptr<Capture, decltype(end)> capturing(&capture, end);
    gpu_.set_capture(&capture);
    recorded = queue();
  }
  sites_ = std::make_shared<const std::vector<Site>>(std::move(capture.sites));
  plans_.assign(capture.plans.begin(), capture.plans.end());
  return recorded;
}

bool Recording::Queue(Work work, absl::Span<const Tensor> given, const std::vector<bool>& moves) {
  Job job(gpu_);
  TensorList inputs;
  for (size_t i = 0; i < given.size(); ++i) {
    staged_.push_back(moves[i] ? job.Allocate(given[i].spec()) : Tensor());
    inputs.push_back(moves[i] ? staged_.back() : given[i]);
  }
  if (!job.ok()) return false;
  // They all last until the last is dense. Keeping them for longer could keep an input, which would then have to move.
  TensorList outputs = work(job, absl::MakeSpan(inputs));
  for (Tensor& output : outputs) {
    job.Note(output.status());
    if (job.ok() && AddressOf(output) == nullptr) output = job.Clone(Array(output));
    if (job.ok()) results_.emplace_back(output);
  }
  return job.ok();
}

void Recording::Replay(Job& job, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  PooledVector<MoveParams::Entry> in;
  PooledVector<MoveParams::Entry> out;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!staged_[i].defined()) continue;
    const Array input(inputs[i]);
    if (input.dense()) {
      in.push_back({input.data, Array(staged_[i]).data, input.bytes()});
    } else {
      job.Copy(input, Array(staged_[i]));
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Array& result = results_[i];
    outputs[i] = job.Allocate({result.dtype, result.shape});
    if (job.ok()) out.push_back({result.data, Array(outputs[i]).data, result.bytes()});
  }
  job.MoveAll(in);
  if (std::exchange(cut_short_, true)) job.Note(SPOOL_CUDA(cudaMemsetAsync, fault(), 0, sizeof(Fault), gpu_.stream()));
  const bool holds_back = static_cast<bool>(job.pending_checks());
  if (holds_back) job.Guard(nullptr, fault());
  if (job.ok()) job.Note(SPOOL_CUDA(cudaGraphLaunch, graph_, gpu_.stream()));
  if (holds_back || !sites_->empty()) {
    job.Launch(RelayKernel(), Job::Threads(1), {fault(), sites_->empty() ? Check{} : job.NewCheck(sites_)});
  }
  cut_short_ = !job.ok();
  job.MoveAll(out);
}

}  // namespace spool::internal::cuda
