#include <spool/abstract/error.h>
#include <spool/abstract/operation.h>
#include <spool/abstract/state/transaction.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/backends/cuda/program/recording.h>

#include <algorithm>
#include <optional>

namespace spool::internal::cuda {
namespace {

// Takes blocks from the GPU's allocator, and keeps them for as long as a graph may use them.
class KeptMemory final : public MemorySource {
 public:
  explicit KeptMemory(Allocator& allocator) : allocator_(allocator) {}

  void* Obtain(int64_t bytes) override { return blocks_.emplace_back(allocator_.Allocate(bytes)).data(); }
  void Return(void*) override {}

 private:
  Allocator& allocator_;
  std::vector<Buffer> blocks_;
};

// Copies many dense arrays in few launches.
void MoveAll(Job& job, absl::Span<const MoveParams::Entry> entries) {
  for (; !entries.empty(); entries = entries.subspan(std::min<size_t>(entries.size(), MoveParams::kMaxEntries))) {
    const absl::Span<const MoveParams::Entry> part = entries.subspan(0, MoveParams::kMaxEntries);
    MoveParams params{};
    std::ranges::copy(part, params.entries);
    const int64_t threads = std::ranges::max(part, {}, &MoveParams::Entry::bytes).bytes / 64 + 1;
    job.Launch(MoveKernel(), Job::Threads(threads, static_cast<int>(part.size())), params);
  }
}

// Null unless the input is dense and in the GPU's memory.
const void* AddressOf(const Tensor& input) {
  const auto* handle = dyn_cast<CudaHandle>(input.handle());
  return handle != nullptr && handle->dense() ? handle->data() : nullptr;
}

// A CUDA graph, which holds addresses. An input that stays where it is, as a weight under Adam does, is read there.
// Any other is copied in before each run, and the results are copied out, so that those of earlier runs stay valid.
class Recording {
 public:
  explicit Recording(Gpu& gpu) : gpu_(gpu), pool_(Allocator::Create(std::make_unique<KeptMemory>(gpu.allocator()))) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  // The driver lets a queued run finish, and the blocks are reused in the stream's order.
  ~Recording() {
    if (graph_ != nullptr) SPOOL_CUDA(cudaGraphExecDestroy, graph_).IgnoreError();
  }

  bool Record(const AbstractFunction& function, absl::Span<const Tensor> given, const std::vector<bool>& moves) {
    fault_.emplace(pool_->Allocate(sizeof(Fault)));
    Capture capture{pool_.get(), static_cast<Fault*>(fault_->data())};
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
      recorded = Queue(function, given, moves);
    }
    sites_ = std::make_shared<const std::vector<Site>>(std::move(capture.sites));
    return recorded;
  }

  void Replay(Job& job, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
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
    MoveAll(job, in);
    if (job.ok()) job.Note(SPOOL_CUDA(cudaGraphLaunch, graph_, gpu_.stream()));
    if (!sites_->empty()) {
      job.Launch(RelayKernel(), Job::Threads(1), {static_cast<Fault*>(fault_->data()), job.NewCheck(sites_)});
    }
    MoveAll(job, out);
  }

 private:
  bool Queue(const AbstractFunction& function, absl::Span<const Tensor> given, const std::vector<bool>& moves) {
    Job job(gpu_);
    TensorList inputs;
    for (size_t i = 0; i < given.size(); ++i) {
      staged_.push_back(moves[i] ? job.Allocate(given[i].spec()) : Tensor());
      inputs.push_back(moves[i] ? staged_.back() : given[i]);
    }
    TensorList outputs(function.num_outputs());
    if (job.ok()) function.Call(inputs, absl::MakeSpan(outputs));
    for (Tensor& output : outputs) {
      job.Note(output.status());
      if (job.ok() && AddressOf(output) == nullptr) output = job.Clone(Array(output));
      // Keeping the tensor could keep an input, which its optimizer would then have to move.
      if (job.ok()) results_.emplace_back(output);
    }
    return job.ok();
  }

  Gpu& gpu_;
  std::unique_ptr<Allocator, Releaser> pool_;
  std::optional<Buffer> fault_;
  Sites sites_;
  // Undefined for an input that is read where it lies.
  std::vector<Tensor> staged_;
  std::vector<Array> results_;
  cudaGraphExec_t graph_ = nullptr;
};

class RecordedFunction final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"RecordedFunction"};

  RecordedFunction(Gpu& gpu, FunctionPtr function)
      : AbstractFunction(kKind, function->name(), function->num_inputs(), function->num_outputs()),
        gpu_(gpu),
        function_(std::move(function)),
        addresses_(num_inputs()),
        moves_(num_inputs()) {}

 private:
  static constexpr int kPlainCalls = 2;

  // What the host has done that a CUDA graph could not replay: copies, waits, and keeping what an update wrote over.
  int64_t HostWork() const {
    return gpu_.host_visits() +
           (ambient.transaction != nullptr ? static_cast<int64_t>(ambient.transaction->journal_size()) : 0);
  }

  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    TensorList copies(inputs.begin(), inputs.end());
    RunTaking(absl::MakeSpan(copies), outputs);
  }

  void RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    const Gpu::Lock lock(gpu_);
    // Inside another recording, as the body of a loop is, it becomes part of that.
    const bool free = gpu_.capture() == nullptr && recordable_ && std::ranges::none_of(inputs, CarriesError);
    if (free) NoteMoves(inputs);
    if (free && recording_ == nullptr && plain_calls_ >= kPlainCalls) Record(inputs);
    if (!free || recording_ == nullptr) {
      const int64_t host_work = HostWork();
      function_->CallTaking(inputs, outputs);
      if (HostWork() != host_work) recordable_ = false;
      plain_calls_ += free && std::ranges::none_of(outputs, CarriesError) ? 1 : 0;
      return;
    }

    Job job(gpu_);
    Tensor error;
    for (const Tensor& input : inputs) {
      if (!error.defined()) error = job.DependOn(input);
    }
    if (!error.defined()) recording_->Replay(job, inputs, outputs);
    if (!job.ok() && !error.defined()) error = ErrorTensor(Prefixed(name(), job.status()));
    for (Tensor& output : outputs) output = error.defined() ? error : job.WithPendingChecks(output);
  }

  void NoteMoves(absl::Span<const Tensor> inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const void* address = AddressOf(inputs[i]);
      const bool moved = address == nullptr || (address != addresses_[i] && plain_calls_ >= kPlainCalls);
      addresses_[i] = address;
      if (!moved || moves_[i]) continue;
      moves_[i] = true;
      recording_.reset();
    }
  }

  // If memory is too short for it, the function goes on running as it is.
  void Record(absl::Span<const Tensor> inputs) const {
    // A recording cannot depend on checks that are still open.
    if (!gpu_.Wait().ok()) return;
    if (std::ranges::any_of(inputs, IsPending)) return;
    auto recording = std::make_unique<Recording>(gpu_);
    recordable_ = recording->Record(*function_, inputs, moves_);
    if (recordable_) recording_ = std::move(recording);
  }

  Gpu& gpu_;
  FunctionPtr function_;
  // All under the GPU's lock.
  mutable int plain_calls_ = 0;
  mutable bool recordable_ = true;
  mutable std::vector<const void*> addresses_;
  mutable std::vector<bool> moves_;
  mutable std::unique_ptr<Recording> recording_;
};

}  // namespace

FunctionPtr Recorded(Gpu& gpu, FunctionPtr function) {
  return std::make_shared<const RecordedFunction>(gpu, std::move(function));
}

}  // namespace spool::internal::cuda
