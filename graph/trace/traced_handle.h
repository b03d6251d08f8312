// TracedHandle: a value of the graph that a Tracer is building.
#pragma once

#include <spool/abstract/wrapper_handle.h>
#include <spool/graph/trace/tracer.h>

namespace spool::internal {

class TracedHandle final : public WrapperHandle {
 public:
  static constexpr Kind kKind{"TracedHandle", &WrapperHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  TracedHandle(const Trace& trace, const TensorSpec& spec, Device device, Tracer& tracer, ValueId id)
      : WrapperHandle(kKind, spec, trace, device), tracer_(tracer), id_(id) {}

  // Only until the handle is left over.
  Tracer& tracer() const { return tracer_; }
  ValueId id() const { return id_; }

  bool transparent() const override { return false; }
  absl::Status status() const override { return left_over() ? StrayError() : absl::OkStatus(); }

  absl::Status StrayError() const override {
    return absl::FailedPreconditionError(
        left_over() ? "this tensor was part of a trace that has finished, and never had a value. Return it from the "
                      "traced function instead of keeping it"
                    : "this tensor is being traced, and the trace cannot see this op. Use it on the thread and in the "
                      "context of the traced function");
  }

  absl::Status CopyToHost(void*) const override {
    return absl::FailedPreconditionError(
        "this tensor is being traced, and has no value yet. Branch or loop on it with Cond, Scan or While, or return "
        "it and read it outside; SPOOL_COMPILE=0 makes Compile run eagerly");
  }

 private:
  Tracer& tracer_;
  ValueId id_;
};

}  // namespace spool::internal
