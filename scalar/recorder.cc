#include <spool/abstract/wrapper_handle.h>
#include <spool/base/message.h>
#include <spool/ir/scalar/scalar_builder.h>
#include <spool/scalar/recorder.h>

#include <algorithm>
#include <numeric>

namespace spool::internal {

absl::Status RealParameter::Check(const Shape& shape, size_t position) const {
  const auto fits = [](int64_t size, int64_t wanted, int64_t most) {
    return wanted >= 0 ? size == wanted : most < 0 || size <= most;
  };
  const auto describe = [](int64_t wanted, int64_t most) {
    return wanted >= 0 ? Text(wanted) : most >= 0 ? Text("at most ", most) : "any number of";
  };
  if (form == kScalar ? shape.size() <= 1 && shape.Product() == 1
      : form == kVector
          ? shape.size() <= 1 && fits(shape.Product(), rows, most_rows)
          : shape.size() == 2 && fits(shape[0], rows, most_rows) && fits(shape[1], columns, most_columns)) {
    return absl::OkStatus();
  }
  return Invalid("argument ", position + 1, " has the shape ", shape, ", but the function takes ",
                 form == kScalar   ? "one number"
                 : form == kVector ? Text("a vector of ", describe(rows, most_rows), " elements")
                                   : Text("a matrix of ", describe(rows, most_rows), " rows and ",
                                          describe(columns, most_columns), " columns"),
                 ". Use Vmap for a batch");
}

const RecordedPath::Guards& RecordedPath::guards() const {
  std::call_once(has_guards_, [this] {
    ScalarBuilder builder(trace.graph.num_inputs);
    std::vector<ScalarId> ids(trace.graph.size());
    std::iota(ids.begin(), ids.end(), 0);
    ReplayScalars(builder, trace.graph, ids.data());
    std::vector<bool> seen(std::ranges::max(ids) + 1);
    std::vector<ScalarId> conditions;
    std::string outcomes;
    for (size_t i = 0; i < trace.guards.size(); ++i) {
      const ScalarId condition = ids[trace.guards[i]];
      if (seen[condition]) continue;
      seen[condition] = true;
      conditions.push_back(condition);
      outcomes.push_back(trace.outcomes[i]);
    }
    guards_.emplace(Guards{RegisterProgram(builder.Finish(conditions)), std::move(outcomes)});
  });
  return *guards_;
}

std::shared_ptr<const RegisterProgram> RecordedPath::Derived(const std::string& key,
                                                             absl::FunctionRef<ScalarGraph()> derive) const {
  constexpr size_t kMaxPrograms = 16;
  const std::lock_guard lock(mutex_);
  for (const auto& [known, program] : derived_) {
    if (known == key) return program;
  }
  auto program = std::make_shared<const RegisterProgram>(derive());
  if (derived_.size() == kMaxPrograms) derived_.erase(derived_.begin());
  derived_.emplace_back(key, program);
  return program;
}

absl::StatusOr<ScalarRecording> Recorder::Record(RealInvoker invoke, const Shapes& arguments,
                                                 absl::Span<const double> elements) {
  if (std::ssize(elements) >= ScalarTape::kMaxNodes) return Invalid("the arguments have too many elements");
  ScalarTape tape(elements, expected_nodes_.load(std::memory_order_relaxed));
  PooledVector<RealArray> inputs;
  int next = 0;
  for (const Shape& shape : arguments) {
    RealArray& input = inputs.emplace_back(RealArray{shape, PooledVector<Real>(shape.Product())});
    for (Real& element : input.elements) element = tape.Input(next++);
  }
  PooledVector<RealArray> outputs;
  {
    // What the function read of a tracked tensor would be a silent constant.
    const SealedScope sealed;
    const OriginScope unnamed({});
    SPOOL_RETURN_IF_ERROR(invoke(function_.get(), inputs, outputs));
  }
  Shapes results;
  for (const RealArray& output : outputs) {
    results.push_back(output.shape);
    for (const Real element : output.elements) tape.AddOutput(element);
  }
  SPOOL_RETURN_IF_ERROR(tape.status());
  auto path = std::make_shared<const RecordedPath>(tape.TakeTrace(), arguments, std::move(results));
  expected_nodes_.store(path->trace.graph.size(), std::memory_order_relaxed);
  return ScalarRecording{Shared(std::move(path)), tape.TakeValues()};
}

PathPtr Recorder::Shared(PathPtr path) {
  constexpr size_t kMaxPaths = 16;
  constexpr int64_t kMaxNodes = 1 << 18;
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(recent_, [&](const PathPtr& known) { return *known == *path; });
  if (found == recent_.end()) found = recent_.insert(found, std::move(path));
  std::rotate(recent_.begin(), found, found + 1);
  size_t kept = 1;
  for (int64_t nodes = 0; kept < std::min(recent_.size(), kMaxPaths); ++kept) {
    nodes += recent_[kept]->trace.graph.size();
    if (nodes > kMaxNodes) break;
  }
  recent_.resize(kept);
  return recent_.front();
}

}  // namespace spool::internal
