// AsyncContext: runs ops on another thread, while the caller goes on.
#pragma once

#include <spool/abstract/decorator.h>

#include <memory>

namespace spool {
namespace internal {

class WorkQueue;

}  // namespace internal

struct AsyncOptions {
  // An op waits for room while this many are unfinished. At least 1.
  int max_in_flight = 256;
};

// An op is checked at once, is queued, and gives pending tensors. The queue runs in order. A kernel's error is carried
// by its results and by all that is computed from them, and other ops go on. A pending tensor can be used anywhere:
// what needs its value waits.
//
//   AsyncContext async;
//   const ContextScope scope(async);
//
// Ops on variables are not queued. One that writes waits for its inputs, and writes nothing if any has failed.
class AsyncContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"AsyncContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  // The ops run in the default context.
  explicit AsyncContext(const AsyncOptions& options = {}) : AsyncContext(&DefaultContext(), options) {}
  // They run in `parent`, which must not be a transform: those belong to one thread. Put transforms on top.
  AsyncContext(AbstractContext* parent, const AsyncOptions& options);
  // Finishes the queued ops.
  ~AsyncContext() override;

  // Returns when the ops so far have finished. Gives the first error of any op since ClearError.
  absl::Status Wait();
  // Forgets that error.
  void ClearError();

  // How many ops are queued or running.
  int in_flight() const;

  OperationPtr CreateOperation() override;

 private:
  std::unique_ptr<internal::WorkQueue> queue_;
};

}  // namespace spool
