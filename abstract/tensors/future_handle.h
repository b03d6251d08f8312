// The handle of a tensor that another thread has yet to compute, or that is computed when it is first needed.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/op_def.h>

#include <array>
#include <atomic>
#include <mutex>

namespace spool::internal {

// Its dtype, shape and device are known. A device that gets one as an input waits, and then uses its value.
class FutureHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"FutureHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  // How to compute a value that waits until it is needed.
  struct Recipe {
    Tensor (*run)(const FutureHandle& future, const Recipe& recipe) = nullptr;
    std::array<Tensor, 3> inputs = {};
    // The map that a Deferral has put off, and its device. Both are null for a cast that CastHints let wait.
    const OpDef* op = nullptr;
    AbstractContext* context = nullptr;
  };

  FutureHandle(const TensorSpec& spec, Device device) : AbstractTensorHandle(kKind, spec, device) {}
  FutureHandle(const TensorSpec& spec, Device device, Recipe recipe)
      : AbstractTensorHandle(kKind, spec, device), recipe_(std::move(recipe)) {}

  // Empty if it has none, or if that has run.
  Recipe recipe() const;
  // Whoever takes the recipe must Fulfil the handle, unless nothing else refers to that.
  Recipe TakeRecipe() const;
  // What it is a waiting cast of. Undefined if it is none, or if that has run.
  Tensor Source() const;

  // Once, with the value or an error.
  void Fulfil(Tensor value) const;

  bool fulfilled() const { return fulfilled_ != 0; }
  const Tensor& Await() const;
  // Moves the value out. Only for the holder of the last reference.
  Tensor TakeValue() const {
    Await();
    return std::move(value_);
  }

  absl::Status status() const override;
  bool pending() const override;
  absl::Status CopyToHost(void* destination) const override { return Await().handle()->CopyToHost(destination); }

 private:
  mutable std::atomic<int> fulfilled_ = 0;
  mutable Tensor value_;
  mutable std::mutex recipe_mutex_;
  mutable Recipe recipe_;
};

// What `tensor` stands for, without finished transforms' wrappers, once other threads have computed it.
const Tensor& Awaited(const Tensor& tensor);

}  // namespace spool::internal
