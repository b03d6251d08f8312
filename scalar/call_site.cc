#include <spool/base/message.h>
#include <spool/scalar/call_site.h>

#include <algorithm>

namespace spool::internal {

CallSite::CallSite(const std::shared_ptr<Recorder>& recorder, RealInvoker invoke, Use use, ScalarRecording first)
    : invoke_(invoke), use_(use), first_(std::move(first)) {
  if (!branches()) return;
  recorder_ = recorder;
  latest_ = paths_.emplace(first_.path->guards().outcomes, Known{first_.path}).first;
  if (use != Use::kTraced) return;
  capacity_ = std::max(recorder->cache_size(), 1);
  if (!recorder->transient()) owned_ = recorder;
}

std::vector<PathPtr> CallSite::KnownPaths() const {
  if (!branches()) return {first()};
  const std::lock_guard lock(mutex_);
  std::vector<PathPtr> paths;
  for (const auto& [outcomes, known] : paths_) paths.push_back(known.path);
  return paths;
}

void CallSite::KeepEveryPath() {
  const std::lock_guard lock(mutex_);
  capacity_ = SIZE_MAX;
}

size_t CallSite::Selection::FirstFailure(const RecordedPath::Guards& guards, absl::Span<const double> elements) {
  const RegisterProgram& program = guards.conditions;
  if (std::ssize(registers_) < program.num_registers()) registers_.resize(program.num_registers());
  program.SetConstants(registers_.data());
  std::ranges::copy(elements, registers_.begin() + ScalarGraph::Input(0));
  program.Run(registers_.data());
  for (size_t i = 0; i < guards.outcomes.size(); ++i) {
    if ((registers_[program.outputs()[i]] != 0) != (guards.outcomes[i] == '1')) return i;
  }
  return std::string::npos;
}

// Two paths have the same guards for as long as they have the same outcomes. So after a guard fails, the next path to
// try is any that agrees before that guard, and not at it.
absl::Status CallSite::Selection::Find(absl::Span<const double> elements) {
  stray_ = nullptr;
  std::string& prefix = site_.prefix_;
  prefix.clear();
  for (auto tried = site_.latest_; tried != site_.paths_.end() && tried->first.starts_with(prefix);
       tried = site_.paths_.lower_bound(prefix)) {
    const size_t failure = FirstFailure(tried->second.path->guards(), elements);
    if (failure == std::string::npos) {
      tried->second.last_use = ++site_.lookups_;
      site_.latest_ = tried;
      return absl::OkStatus();
    }
    if (failure < prefix.size()) break;
    prefix.assign(tried->first, 0, failure + 1);
    prefix.back() = prefix.back() == '1' ? '0' : '1';
  }
  return Record(elements);
}

absl::Status CallSite::Selection::Record(absl::Span<const double> elements) {
  const RecordedPath& first = *site_.first();
  const std::shared_ptr<Recorder> recorder = site_.recorder_.lock();
  if (recorder == nullptr) {
    return absl::FailedPreconditionError(
        "these arguments take a new path through the function, which has gone: it was lifted inside a transformed "
        "function, "
        "and may refer to local variables there. Call Lift outside that");
  }
  if (!std::exchange(has_checked_function_, true)) {
    const auto again = recorder->Record(site_.invoke_, first.arguments, site_.first_.arguments());
    if (!again.ok() || *again->path != first) {
      return absl::FailedPreconditionError(
          "these arguments take a new path through the function, which no longer does what it did when it was traced. "
          "Pass what it captures, and what has changed, as an argument");
    }
  }
  const auto recording = recorder->Record(site_.invoke_, first.arguments, elements);
  SPOOL_RETURN_IF_ERROR(recording.status());
  ++site_.recordings_;
  const PathPtr& path = recording->path;
  const auto [one, other] = std::ranges::mismatch(first.results, path->results);
  if (one != first.results.end())
    return Invalid("a result has the shape ", *one, " on one path through the function, and ", *other, " on another");

  // A path takes far longer to compile than to run, so a full cache lets in only some of those that it misses.
  constexpr int64_t kMissesForAPlace = 64;
  Paths& paths = site_.paths_;
  if (paths.size() >= site_.capacity_) {
    if (++site_.overflows_ % kMissesForAPlace != 0) {
      stray_ = path;
      return absl::OkStatus();
    }
    paths.erase(std::ranges::min_element(paths, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
  site_.latest_ = paths.insert_or_assign(path->guards().outcomes, Known{path, ++site_.lookups_}).first;
  return absl::OkStatus();
}

}  // namespace spool::internal
