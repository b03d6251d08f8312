// VmapContext: each tracked value looks like one example, and stands for a whole batch.
#pragma once

#include <spool/abstract/decorator.h>

namespace spool::internal {

// Its value has the batch as its first axis, and its own shape is the rest.
class BatchedHandle final : public WrapperHandle {
 public:
  static constexpr Kind kKind{"BatchedHandle", &WrapperHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  BatchedHandle(const Trace& trace, Tensor&& batch)
      : WrapperHandle(kKind, {batch.dtype(), batch.shape().From(1)}, trace, std::move(batch)) {}

  bool transparent() const override { return false; }
  absl::Status StrayError() const override;
  absl::Status status() const override { return left_over() ? StrayError() : absl::OkStatus(); }
  absl::Status CopyToHost(void* destination) const override;
};

class VmapContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"VmapContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  VmapContext(AbstractContext* parent, int64_t size, bool same_draws)
      : DecoratorContext(kKind, parent), size_(size), same_draws_(same_draws) {}

  const Trace& trace() const { return trace_; }
  int64_t size() const { return size_; }
  bool same_draws() const { return same_draws_; }

  // One example of `batch`. An error stays as it is.
  Tensor Wrap(Tensor batch) const;

  OperationPtr CreateOperation() override;

 private:
  int64_t size_;
  bool same_draws_;
  Trace trace_;
};

}  // namespace spool::internal
