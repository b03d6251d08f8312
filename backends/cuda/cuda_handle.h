// The handle of a tensor in a GPU's memory.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/backends/cuda/gpu.h>

namespace spool::cuda {

class CudaHandle final : public StridedHandle {
 public:
  static constexpr Kind kKind{"CudaHandle", &StridedHandle::kKind};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  CudaHandle(Gpu& gpu, const TensorSpec& spec, internal::Buffer&& buffer)
      : StridedHandle(kKind, spec, gpu.device(), buffer.data()), gpu_(gpu), buffer_(std::move(buffer)) {}
  // A view of memory that `owner` keeps alive.
  CudaHandle(Gpu& gpu, const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides);

  // Whether the holder of the only reference to this handle may write over its elements.
  bool writable() const { return dense() && (!owner_.defined() || owner_.handle()->unique()); }

  // Both need the GPU's lock. Only the op that makes a value sets them.
  const Doubts& doubts() const { return doubts_; }
  void set_doubts(const Doubts& doubts) const { doubts_ = doubts; }

  absl::Status status() const override;
  bool pending() const override;
  absl::Status CopyToHost(void* destination) const override;

 private:
  Gpu& gpu_;
  internal::Buffer buffer_;
  Tensor owner_;
  mutable Doubts doubts_;
};

}  // namespace spool::cuda
