// ProfilingContext: measures the time and the memory of each op.
#pragma once

#include <spool/abstract/decorator.h>

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <mutex>
#include <string>
#include <vector>

namespace spool {

// One op that has run.
struct ProfileEvent {
  // The name of the primitive.
  std::string op;
  // The public function that it worked for, such as "derivative of Linear".
  std::string origin;
  // Their dtypes and shapes.
  std::string inputs;
  // From the creation of the context.
  std::chrono::nanoseconds start;
  // How long it took.
  std::chrono::nanoseconds duration;
  // The size of the results. A view, or the read of a variable, counts as none.
  int64_t bytes;
  // Numbers the threads from 0.
  int thread;
};

// Records every op that passes through it, from any thread. Put its scope around Grad or Minimize to cover the
// backward pass:
//
//   ProfilingContext profile(&CurrentContext());
//   { const ContextScope scope(profile); adam.Minimize(loss); }
//   std::cout << profile;
class ProfilingContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"ProfilingContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // `parent` must outlive it.
  explicit ProfilingContext(AbstractContext* parent) : DecoratorContext(kKind, parent) {}

  // In the order that they ended.
  std::vector<ProfileEvent> events() const;
  // Forgets the events so far.
  void Clear();

  // Writes the events as JSON, for ui.perfetto.dev or chrome://tracing.
  absl::Status WriteChromeTrace(const std::string& path) const;

  OperationPtr CreateOperation() override;

 private:
  class Operation;

  const std::chrono::steady_clock::time_point created_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  std::vector<ProfileEvent> events_;
};

// A table with the calls, time and bytes of each op, the slowest first.
std::string ToString(const ProfilingContext& profile);
std::ostream& operator<<(std::ostream& out, const ProfilingContext& profile);

}  // namespace spool
