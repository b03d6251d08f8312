#include <spool/abstract/function.h>
#include <spool/base/message.h>
#include <spool/devices/async/queued_op.h>
#include <spool/devices/async_context.h>
#include <spool/ops/array/colocate.h>

#include <algorithm>
#include <utility>

namespace spool {
namespace {

class AsyncOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"AsyncOperation"};

  AsyncOperation(AsyncContext* context, internal::WorkQueue& queue)
      : AbstractOperation(kKind, context), queue_(queue) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    AbstractContext& parent = cast<AsyncContext>(&context())->parent();
    if (isa<DecoratorContext>(&parent) && !parent.attracts_ops()) {
      return Blame(internal::Invalid("the parent of an AsyncContext cannot be a ", parent.kind().name));
    }
    // A C++ function may refer to the caller's stack, so it runs here.
    const bool traced = def().regions != nullptr && def().regions->pure;
    if (attr(attr::kFunction) != nullptr && !traced) return Decompose(outputs);
    if (const Tensor error = internal::Colocate(*this); error.defined()) return PassOn(error, outputs);

    OperationPtr queued = parent.CreateOperation();
    queued->ResetLike(*this);
    for (int i = 0; i < num_inputs(); ++i) queued->AddInput(input_arg(i).Take());
    return internal::QueueOp(queue_, std::move(queued), outputs);
  }

 private:
  internal::WorkQueue& queue_;
};

}  // namespace

AsyncContext::AsyncContext(AbstractContext* parent, const AsyncOptions& options)
    : DecoratorContext(kKind, parent),
      queue_(std::make_unique<internal::WorkQueue>(std::max(options.max_in_flight, 1))) {}

AsyncContext::~AsyncContext() = default;

absl::Status AsyncContext::Wait() { return queue_->Wait(); }

void AsyncContext::ClearError() { queue_->ClearError(); }

int AsyncContext::in_flight() const { return queue_->unfinished(); }

OperationPtr AsyncContext::CreateOperation() { return OperationPtr(new AsyncOperation(this, *queue_)); }

}  // namespace spool
