// CallSite: one call of a lifted function, and the paths that its examples have taken. Its derivatives share it.
#pragma once

#include <spool/scalar/recorder.h>

#include <map>

namespace spool::internal {

class CallSite {
 public:
  enum class Use : uint8_t {
    kOnce,     // Its arguments were known when it was recorded, so it has one path.
    kBatched,  // It runs at once, on a batch. It keeps every path, as a tape keeps every op.
    kTraced,   // It is part of a graph.
  };

  CallSite(const std::shared_ptr<Recorder>& recorder, RealInvoker invoke, Use use, ScalarRecording first);

  Use use() const { return use_; }
  const PathPtr& first() const { return first_.path; }
  // The value of each node of that, for the arguments that it was recorded with.
  const PooledVector<double>& first_values() const { return first_.values; }
  bool branches() const { return use_ != Use::kOnce && !first()->trace.guards.empty(); }
  // Whether it may need its function, which has gone.
  bool expired() const { return branches() && recorder_.expired(); }

  // In the order of their outcomes.
  std::vector<PathPtr> KnownPaths() const;
  int64_t recordings() const { return recordings_; }
  void KeepEveryPath();

  // Finds the paths of some examples, while it holds the site's lock.
  class Selection {
   public:
    explicit Selection(CallSite& site) : site_(site), lock_(site.mutex_) {}

    // For the elements of one example's arguments. It runs the function if no known path holds.
    absl::Status Find(absl::Span<const double> elements);
    // What Find found, and whether the site keeps it.
    const PathPtr& path() const { return stray_ != nullptr ? stray_ : site_.latest_->second.path; }
    bool is_kept() const { return stray_ == nullptr; }

   private:
    // The position of the first guard that fails, or npos.
    size_t FirstFailure(const RecordedPath::Guards& guards, absl::Span<const double> elements);
    absl::Status Record(absl::Span<const double> elements);

    CallSite& site_;
    std::lock_guard<std::mutex> lock_;
    PooledVector<double> registers_;
    PathPtr stray_;
    bool has_checked_function_ = false;
  };

 private:
  struct Known {
    PathPtr path;
    int64_t last_use = 0;
  };
  // By their outcomes, so that the paths which start alike are adjacent.
  using Paths = std::map<std::string, Known, std::less<>>;

  std::weak_ptr<Recorder> recorder_;
  // Null if the site must not keep the function alive.
  std::shared_ptr<Recorder> owned_;
  RealInvoker invoke_;
  Use use_;
  ScalarRecording first_;

  mutable std::mutex mutex_;
  size_t capacity_ = SIZE_MAX;
  Paths paths_;
  Paths::iterator latest_;
  int64_t lookups_ = 0;
  int64_t overflows_ = 0;
  std::atomic<int64_t> recordings_ = 1;
  // The start of the outcomes that are being looked for. It is here to keep its memory.
  std::string prefix_;
};

}  // namespace spool::internal
