// AbstractContext: where ops run. A device is a context, and so is a transform, which decorates another.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/abstract/placement.h>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string_view>
#include <utility>

namespace spool {

namespace internal {
class Target;
}

// Creates the operations that run ops. Each thread has a current one.
class AbstractContext {
 public:
  AbstractContext(const AbstractContext&) = delete;
  AbstractContext& operator=(const AbstractContext&) = delete;

  // Its class, for isa, cast and dyn_cast.
  const Kind& kind() const { return *kind_; }

  // A new operation, which must not outlive the context.
  virtual OperationPtr CreateOperation() = 0;
  // Where a tensor that is created now would be.
  virtual Device DefaultDevice() const = 0;
  // The context that runs this one's ops on `device`, or null.
  virtual AbstractContext* FindDevice(Device device) = 0;
  // What happens to an op whose inputs are on several devices.
  virtual PlacementPolicy placement_policy() const { return PlacementPolicy::kRefuse; }
  // Whether this is a custom device, which takes an op if any of its inputs is there.
  virtual bool attracts_ops() const { return false; }

  // What compiles graphs for this context, unless it is a CPU's: see TargetOf.
  virtual const internal::Target* target() const { return nullptr; }

  // A tensor with a copy of `elements`, which are in row-major order.
  virtual absl::StatusOr<Tensor> CopyFromHost(const TensorSpec& spec, const void* elements) = 0;

  // The same with the elements from `fill`, which is called at least once, with consecutive runs of whole elements. A
  // device takes its memory first, and keeps no second copy.
  using Filler = absl::FunctionRef<absl::Status(absl::Span<char> next)>;
  virtual absl::StatusOr<Tensor> FillFromHost(const TensorSpec& spec, Filler fill);

  // Lets operations be reset to `function` by its name, which no op or other function may have.
  virtual absl::Status RegisterFunction(FunctionPtr function) = 0;
  // Frees the name again. It is an error if no function has it.
  virtual absl::Status RemoveFunction(std::string_view name) = 0;
  // Both give null if there is none.
  virtual FunctionPtr FindFunction(std::string_view name) const = 0;
  virtual const OpDef* FindOp(std::string_view name) const = 0;

  // Destroys a context that MakeContext made. Tensors may outlive it.
  virtual void Release() { delete this; }

 protected:
  // `kind` is the kKind of the most derived class.
  explicit AbstractContext(const Kind& kind) : kind_(&kind) {}
  virtual ~AbstractContext() = default;

 private:
  const Kind* kind_;
};

// Owns a context that MakeContext made.
using ContextPtr = std::unique_ptr<AbstractContext, Releaser>;

// A context on the heap. One can also live on the stack, or be a member.
template <class Context, class... Args>
std::unique_ptr<Context, Releaser> MakeContext(Args&&... args) {
  return std::unique_ptr<Context, Releaser>(new Context(std::forward<Args>(args)...));
}

// The context of a thread that has set none. It lasts as long as the process. Defined in devices/.
AbstractContext& DefaultContext();

// The context in which this thread's ops run.
inline AbstractContext& CurrentContext() {
  AbstractContext* context = internal::ambient.context;
  return context != nullptr ? *context : DefaultContext();
}

// Makes `context` the current one on this thread, until the scope ends.
class ContextScope {
 public:
  // The context must outlive the scope.
  [[nodiscard]] explicit ContextScope(AbstractContext& context)
      : outer_(std::exchange(internal::ambient.context, &context)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { internal::ambient.context = outer_; }

 private:
  AbstractContext* outer_;
};

}  // namespace spool
