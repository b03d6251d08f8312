// RemoteHandle: a tensor that a server holds.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/devices/remote/client.h>

#include <atomic>
#include <mutex>
#include <string>

namespace spool::internal::remote {

class RemoteContext;

// It is pending until the server has been asked about it.
class RemoteHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"RemoteHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  // With a `keeper`, it is an alias of the handle that owns the id.
  RemoteHandle(const RemoteContext& context, const TensorSpec& spec, int64_t id, Tensor keeper = {});
  ~RemoteHandle() override;

  const RemoteContext& context() const { return context_; }
  int64_t id() const { return id_; }
  bool owns_id() const { return !keeper_.defined() && !given_up_; }
  // For the holder of the last reference, which has told the server that it may reuse the tensor.
  void GiveUp() const { given_up_ = true; }

  absl::Status status() const override;
  bool pending() const override { return !sound_; }
  absl::Status CopyToHost(void* destination) const override;
  Tensor Alias(const Tensor& keeper) const override;

 private:
  // Only asks for the status, if `destination` is null.
  absl::Status Fetch(void* destination) const;
  bool is_small() const;

  const RemoteContext& context_;
  int64_t id_;
  Tensor keeper_;
  mutable bool given_up_ = false;
  mutable std::atomic<bool> sound_ = false;
  // Guards the two below. The elements of a small tensor come with its status, so that reading it asks only once.
  mutable std::mutex mutex_;
  mutable absl::Status error_;
  mutable std::string elements_;
};

}  // namespace spool::internal::remote
