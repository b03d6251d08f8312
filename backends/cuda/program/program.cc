#include <spool/abstract/error.h>
#include <spool/abstract/state/transaction.h>
#include <spool/abstract/tensors/future_handle.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/program/program.h>
#include <spool/backends/cuda/program/recording.h>
#include <spool/ir/interpreted_function.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

// A recording, and where its inputs have lain.
class Replayer {
 public:
  bool recorded() const { return recording_ != nullptr; }
  void Forget() { recording_.reset(); }

  // One that `must_stay` is never copied in. Gives whether all of those are where they were recorded.
  bool NoteAddresses(absl::Span<const Tensor> inputs, bool warm, absl::Span<const int> must_stay = {}) {
    addresses_.resize(inputs.size());
    moves_.resize(inputs.size());
    bool stayed = true;
    for (const int i : must_stay) {
      stayed &= !recorded() || addresses_[i] == AddressOf(inputs[i]);
      addresses_[i] = AddressOf(inputs[i]);
      moves_[i] = false;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const void* address = AddressOf(inputs[i]);
      const bool moved = address == nullptr || (address != addresses_[i] && warm);
      addresses_[i] = address;
      if (moved && !moves_[i]) Forget();
      if (moved) moves_[i] = true;
    }
    if (!stayed) Forget();
    return stayed;
  }

  // Gives false if the work can never be recorded.
  bool Record(Gpu& gpu, Recording::Work work, absl::Span<const Tensor> inputs) {
    // A recording cannot depend on checks that are still open.
    if (!gpu.Wait().ok() || std::ranges::any_of(inputs, IsPending)) return true;
    recording_ = Recording::Of(gpu, work, inputs, moves_);
    return recorded();
  }

  Tensor Replay(Gpu& gpu, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
    Job job(gpu);
    for (const Tensor& input : inputs) {
      if (Tensor error = job.DependOn(input); error.defined()) return error;
    }
    recording_->Replay(job, inputs, outputs);
    if (!job.ok()) return ErrorTensor(Prefixed("Compile", job.status()));
    for (Tensor& output : outputs) output = job.WithPendingChecks(output);
    return {};
  }

 private:
  std::vector<const void*> addresses_;
  std::vector<bool> moves_;
  std::unique_ptr<Recording> recording_;
};

bool IsPlain(const Tensor& tensor) { return isa<StridedHandle>(tensor.handle()); }

class GpuProgram final : public Program {
 public:
  // A recording cannot hold the part that the host plays in a collective.
  GpuProgram(Gpu& gpu, Graph graph)
      : gpu_(gpu),
        function_("Compile", std::move(graph)),
        uses_resources_(function_.uses_resources()),
        recordable_(!uses_resources_) {}

  Tensor Run(AbstractContext&, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    if (uses_resources_) return RunPlainly(inputs, outputs);
    for (Tensor& input : inputs) input = Tensor(Awaited(input));
    const Gpu::Lock lock(gpu_);
    const bool free = IsFree(inputs);
    if (free) pure_.NoteAddresses(inputs, warm());
    if (free && warm() && !in_place_ && !pure_.recorded()) {
      recordable_ = pure_.Record(
          gpu_, [&](Job&, absl::Span<Tensor> staged) { return CallRegion(function_, staged); }, inputs);
    }
    if (free && pure_.recorded()) return pure_.Replay(gpu_, inputs, outputs);

    const int64_t host_work = HostWork();
    Tensor failure = RunPlainly(inputs, outputs);
    if (HostWork() != host_work) recordable_ = false;
    if (free && !failure.defined() && !warm()) ++plain_calls_;
    return failure;
  }

  std::optional<Tensor> RunInPlace(const Step& step, absl::Span<Tensor> outputs) const override {
    {
      const Gpu::Lock lock(gpu_);
      if (misses_ > kMaxMisses || !IsFree(step.sources)) return std::nullopt;
      in_place_ = true;
    }
    // A variable's lock comes before the GPU's.
    const bool lent =
        warm() && std::ranges::all_of(step.written, [&](int i) {
          const Tensor& value = step.sources[i];
          return AddressOf(value) != nullptr && Borrow(*ambient.transaction, *cast<CudaHandle>(value.handle()));
        });
    const Gpu::Lock lock(gpu_);
    // A variable that is assigned elsewhere, or whose value is kept, costs a recording. If that goes on, the program is
    // recorded alone.
    if (warm() && !lent) return Miss();
    if (!whole_.NoteAddresses(step.sources, warm(), step.written)) return Miss();
    if (!warm()) return std::nullopt;
    if (!whole_.recorded()) {
      const auto work = [&](Job& job, absl::Span<Tensor> staged) { return QueueStep(job, step, staged); };
      if (!whole_.Record(gpu_, work, step.sources)) misses_ = kMaxMisses;
      if (!whole_.recorded()) return Miss();
    }
    misses_ = std::max(misses_ - 1, 0);
    return whole_.Replay(gpu_, step.sources, outputs);
  }

 private:
  static constexpr int kPlainCalls = 2;
  // A miss outweighs so many hits.
  static constexpr int kMiss = 16;
  static constexpr int kMaxMisses = 3 * kMiss;

  bool warm() const { return plain_calls_ >= kPlainCalls; }

  // Inside another recording, as the body of a loop is, it becomes part of that.
  bool IsFree(absl::Span<const Tensor> inputs) const {
    return recordable_ && gpu_.capture() == nullptr && std::ranges::all_of(inputs, IsPlain);
  }

  std::nullopt_t Miss() const {
    whole_.Forget();
    misses_ += kMiss;
    in_place_ = misses_ <= kMaxMisses;
    return std::nullopt;
  }

  // What the host has done that a CUDA graph could not replay: copies, waits, and keeping what an update wrote over.
  int64_t HostWork() const {
    return gpu_.host_visits() +
           (ambient.transaction != nullptr ? static_cast<int64_t>(ambient.transaction->journal_size()) : 0);
  }

  Tensor RunPlainly(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const {
    function_.CallTaking(inputs, outputs);
    if (const auto* failed = std::ranges::find_if(outputs, CarriesError); failed != outputs.end()) return *failed;
    // A check that fails later fails the whole call, as it does on the CPU.
    Job job(gpu_);
    for (const Tensor& output : outputs) {
      if (Tensor error = job.DependOn(output); error.defined()) return error;
    }
    if (!job.ok()) return ErrorTensor(Prefixed("Compile", job.status()));
    for (Tensor& output : outputs) output = job.WithPendingChecks(output);
    return {};
  }

  // Nothing writes a variable before the last check has been made, or while its old value is still needed.
  TensorList QueueStep(Job& job, const Step& step, absl::Span<Tensor> sources) const {
    const auto copy_if_in_a_variable = [&](Tensor& value) {
      job.Note(value.status());
      if (!job.ok() || !isa<CudaHandle>(value.handle())) return;
      const auto* first = Array(value).as<const char>();
      const auto holds = [&](int i) {
        const Array variable(step.sources[i]);
        return std::less_equal<>()(variable.as<const char>(), first) &&
               std::less<>()(first, variable.as<const char>() + variable.bytes());
      };
      if (std::ranges::any_of(step.written, holds)) value = job.Clone(Array(value));
    };
    TensorList arguments;
    for (const int i : step.arguments) arguments.push_back(sources[i]);
    TensorList results = CallRegion(function_, absl::MakeSpan(arguments));
    std::ranges::for_each(results, copy_if_in_a_variable);
    if (!job.ok()) return {};

    // Without an owner, a view can be written over.
    for (const int i : step.written) {
      const Array variable(sources[i]);
      sources[i] = MakeTensor<CudaHandle>(gpu_, sources[i].spec(), Tensor(), variable.data, variable.strides);
    }
    TensorList finished = step.finish(sources, absl::MakeSpan(results));
    const size_t num_outputs = finished.size() - step.written.size();
    PooledVector<MoveParams::Entry> moves;
    for (size_t i = 0; i < step.written.size(); ++i) {
      Tensor& value = finished[num_outputs + i];
      const Array variable(step.sources[step.written[i]]);
      if (AddressOf(value) == variable.data) continue;
      copy_if_in_a_variable(value);
      if (job.ok()) moves.push_back({job.Dense(Array(value)).data, variable.data, variable.bytes(), variable.data});
    }
    if (const Tensor clear = moves.empty() ? Tensor() : job.AllClear(); clear.defined())
      job.MoveAll(moves, Array(clear).as<bool>());
    finished.resize(num_outputs);
    return finished;
  }

  Gpu& gpu_;
  InterpretedFunction function_;
  bool uses_resources_;
  // All are written under the GPU's lock. The runs of a step take turns anyway.
  mutable bool recordable_;
  mutable int plain_calls_ = 0;
  mutable bool in_place_ = false;
  mutable int misses_ = 0;
  mutable Replayer pure_;
  mutable Replayer whole_;
};

}  // namespace

std::unique_ptr<Program> MakeProgram(Gpu& gpu, Graph graph) {
  return std::make_unique<GpuProgram>(gpu, std::move(graph));
}

}  // namespace spool::internal::cuda
