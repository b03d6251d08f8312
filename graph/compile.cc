#include <spool/abstract/flag.h>
#include <spool/abstract/state/capture_log.h>
#include <spool/graph/compile.h>
#include <spool/graph/trace/tracer.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

namespace spool::internal {
namespace {

struct Entry {
  std::string key;
  FlagLog flags;
  CaptureLog captures;
  std::shared_ptr<const void> structure;
  // The positions of the undefined tensors in the result. The graph's outputs are the others.
  std::vector<size_t> undefined;
  // Whether there are none, so that the graph has an output only for a call to fail in.
  bool only_status = false;
  std::shared_ptr<const GraphFunction> function;
  // Whether that needs something which has gone, so that the C++ function has to run instead.
  bool expired = false;
};

TensorList Defined(absl::Span<const Tensor> tensors) {
  TensorList defined;
  defined.reserve(tensors.size());
  std::ranges::copy_if(tensors, std::back_inserter(defined), &Tensor::defined);
  return defined;
}

}  // namespace

class CompileCache {
 public:
  explicit CompileCache(CompileOptions given) : options(std::move(given)) {}

  std::shared_ptr<const Entry> Find(std::string_view key) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(
        entries, [&](const auto& entry) { return entry->key == key && entry->flags.StillHolds(); });
    if (found == entries.end()) return nullptr;
    if (!(*found)->captures.StillHolds()) {
      entries.erase(found);
      saw_replacement_ = true;
      return nullptr;
    }
    traces_in_a_row_ = 0;
    std::rotate(entries.begin(), found, found + 1);
    return entries.front();
  }

  void Add(std::shared_ptr<const Entry> entry, std::vector<Key> arguments) {
    const std::lock_guard lock(mutex);
    entries.insert(entries.begin(), std::move(entry));
    if (std::ssize(entries) > std::max(options.cache_size, 0)) entries.pop_back();

    constexpr int64_t kTracesBeforeNotice = 8;
    const auto changed = std::ranges::mismatch(arguments, last_arguments_, {}, &Key::bytes, &Key::bytes).in1;
    if (++traces_in_a_row_ >= kTracesBeforeNotice && changed != arguments.end()) {
      Notice(Text(
          "is traced again on every call, because its argument ", changed - arguments.begin() + 1,
          " (counting from 1) keeps changing. Pass a number that changes as a tensor, and pad a size that changes"));
    } else if (traces_in_a_row_ >= kTracesBeforeNotice && saw_replacement_) {
      Notice(
          "is traced again on every call, because a tensor or a variable that it captures keeps being replaced. Pass "
          "that as an argument, or Assign to the variable");
    }
    last_arguments_ = std::move(arguments);
    saw_replacement_ = false;
  }

  // Only the first is shown.
  void Notice(const std::string& what) {
    if (!has_noticed_.exchange(true)) std::fprintf(stderr, "spool: a compiled function %s\n", what.c_str());
  }

  const CompileOptions options;
  // Guards `entries`, of which the one used last is first.
  std::mutex mutex;
  std::vector<std::shared_ptr<const Entry>> entries;
  // Threads that make the same first call trace it once.
  std::recursive_mutex tracing_mutex;

 private:
  int64_t traces_in_a_row_ = 0;
  // Why the latest trace was needed.
  std::vector<Key> last_arguments_;
  bool saw_replacement_ = false;
  std::atomic<bool> has_noticed_ = false;
};

CompiledBase::CompiledBase(const CompileOptions& options) : cache_(std::make_shared<CompileCache>(options)) {}

void CompiledBase::ClearCache() const {
  const std::lock_guard lock(cache_->mutex);
  cache_->entries.clear();
}

int CompiledBase::cached_traces() const {
  const std::lock_guard lock(cache_->mutex);
  return static_cast<int>(cache_->entries.size());
}

absl::StatusOr<Graph> CompiledBase::LastGraph() const {
  const std::lock_guard lock(cache_->mutex);
  if (cache_->entries.empty()) return absl::FailedPreconditionError("LastGraph: no call has been compiled");
  return cache_->entries.front()->function->CompiledGraph();
}

void CompiledBase::NoteUnlistedMembers() const {
  cache_->Notice(
      "runs uncompiled, because an argument has a member that its Fields() leaves out. List every member there");
}

CompiledBase::FlatResult CompiledBase::Call(const Key& key, TensorList inputs,
                                            absl::FunctionRef<FlatResult(absl::Span<Tensor>)> f,
                                            absl::FunctionRef<std::vector<Key>()> argument_keys) const {
  std::shared_ptr<const Entry> entry = cache_->Find(key.bytes());
  std::unique_lock tracing(cache_->tracing_mutex, std::defer_lock);
  if (entry == nullptr) {
    tracing.lock();
    entry = cache_->Find(key.bytes());
  }
  if (entry == nullptr) {
    auto fresh = std::make_shared<Entry>();
    fresh->key = key.bytes();
    size_t num_leaves = 0;
    const auto body = [&](absl::Span<Tensor> traced) {
      TensorList arguments;
      auto next = traced.begin();
      for (const Tensor& input : inputs) arguments.push_back(input.defined() ? std::move(*next++) : Tensor());
      const FlagLog::Scope logging(fresh->flags);
      FlatResult result = f(absl::MakeSpan(arguments));
      fresh->structure = std::move(result.structure);
      num_leaves = result.leaves.size();
      for (size_t i = 0; i < num_leaves; ++i) {
        if (!result.leaves[i].defined()) fresh->undefined.push_back(i);
      }
      fresh->only_status = fresh->undefined.size() == num_leaves;
      if (fresh->only_status) result.leaves.push_back(Immediate(true, DType::kBool));
      return Defined(result.leaves);
    };
    PublicCall call("Compile");
    Graph graph;
    {
      const CaptureLog::Scope logging(fresh->captures);
      const TensorList examples = Defined(inputs);
      graph = TraceFlat(call, body, SpecsOf(examples), {.examples = examples});
    }
    fresh->captures.Seal();
    if (call.failed()) return {TensorList(num_leaves, call.error()), fresh->structure};
    PassOptions passes = cache_->options.passes;
    if (cache_->options.native) passes.native = cache_->options.native;
    fresh->function = std::make_shared<GraphFunction>("Compile", std::move(graph), std::move(passes));
    for (const Attribute& resource : fresh->function->resources()) {
      const auto& held = std::get<ResourcePtr>(resource.value);
      fresh->expired |= held != nullptr && held->expired();
    }
    if (fresh->expired) {
      cache_->Notice(
          "runs uncompiled, because it lifts a function that branches, and that may refer to its local variables. Call "
          "Lift outside it");
    }
    entry = std::move(fresh);
    cache_->Add(entry, argument_keys());
  }
  if (tracing.owns_lock()) tracing.unlock();
  if (entry->expired) return f(absl::MakeSpan(inputs));

  TensorList outputs(entry->function->num_outputs());
  std::erase_if(inputs, [](const Tensor& input) { return !input.defined(); });
  entry->function->CallTaking(absl::MakeSpan(inputs), absl::MakeSpan(outputs));
  if (!CarriesError(outputs.back())) entry->flags.ApplyWrites();
  if (entry->only_status) outputs.pop_back();
  for (const size_t gap : entry->undefined) outputs.emplace(outputs.begin() + static_cast<int64_t>(gap));
  const void* const structure = entry->structure.get();
  return {std::move(outputs), {std::move(entry), structure}};
}

}  // namespace spool::internal
