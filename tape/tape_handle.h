// The handle of a tensor that a tape tracks.
#pragma once

#include <spool/abstract/wrapper_handle.h>

#include <cstdint>

namespace spool::internal {

class TapeHandle final : public WrapperHandle {
 public:
  static constexpr Kind kKind{"TapeHandle", &WrapperHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  TapeHandle(const Trace& trace, Tensor&& value, int32_t node)
      : WrapperHandle(kKind, value.spec(), trace, std::move(value)), node_(node) {}

  int32_t node() const { return node_; }

  absl::Status StrayError() const override {
    return absl::FailedPreconditionError(
        "a tape is tracking this tensor, but cannot see this op. Use the tensor on the thread and in the scope of its "
        "Grad or TapeContext, and pass it to a custom op as an input instead of capturing it. For its value alone, "
        "call StopGradient there first");
  }

 private:
  int32_t node_;
};

}  // namespace spool::internal
