// VmapContext: each tracked value looks like one example, and stands for a whole batch.
#pragma once

#include <spool/abstract/decorator.h>

#include <map>
#include <tuple>
#include <vector>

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

// The batched forms of traced functions. Without them, each loop would batch the loops inside it several times.
struct BatchedFunctions {
  // The function, the stream of its draws, and which of its inputs are batched.
  using Request = std::tuple<FunctionPtr, uint64_t, std::vector<bool>>;
  struct Result {
    FunctionPtr function;
    // Which of its results are batched.
    std::vector<bool> batched;
  };

  std::map<Request, Result> known;
};

class VmapContext final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"VmapContext", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return &context->kind() == &kKind; }

  VmapContext(AbstractContext* parent, int64_t size, bool same_draws)
      : DecoratorContext(kKind, parent), size_(size), same_draws_(same_draws) {}

  // For a function of an op that `outer` is batching.
  VmapContext(AbstractContext* parent, const VmapContext& outer, uint64_t stream)
      : DecoratorContext(kKind, parent),
        size_(outer.size_),
        same_draws_(outer.same_draws_),
        stream_(stream),
        functions_(outer.functions_) {}

  const Trace& trace() const { return trace_; }
  int64_t size() const { return size_; }
  bool same_draws() const { return same_draws_; }
  // Added to the seed of each draw. The two branches of a Cond start from one key, and must not share their numbers.
  uint64_t stream() const { return stream_; }
  BatchedFunctions& functions() const { return *functions_; }

  // One example of `batch`. An error stays as it is.
  Tensor Wrap(Tensor batch) const;

  OperationPtr CreateOperation() override;
  bool enters_pure_regions() const override { return false; }

 private:
  int64_t size_;
  bool same_draws_;
  uint64_t stream_ = 0;
  BatchedFunctions own_functions_;
  BatchedFunctions* functions_ = &own_functions_;
  Trace trace_;
};

}  // namespace spool::internal
