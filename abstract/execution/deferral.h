// Deferral: lets a device run the maps of a composed function as one loop, even when nothing is compiled.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/tensor.h>

#include <absl/functional/function_ref.h>

namespace spool::internal {

// While one is ambient, a device may answer a large map with a FutureHandle, which it lists here.
class Deferral {
 public:
  // The temporaries of smaller maps stay in the cache anyway.
  static constexpr int64_t kMinElements = 1 << 16;

  // While this lasts, nothing more is put off on this thread.
  class Suspension {
   public:
    Suspension() : outer_(std::exchange(ambient.deferral, nullptr)) {}
    Suspension(const Suspension&) = delete;
    Suspension& operator=(const Suspension&) = delete;
    ~Suspension() { ambient.deferral = outer_; }

   private:
    Deferral* outer_;
  };

  // Gives values to those of the futures that anything else still refers to. They are in the order of their making.
  using Finisher = void (*)(TensorList futures);

  void Add(Tensor future, Finisher finisher);
  void Finish();

 private:
  TensorList futures_;
  Finisher finisher_ = nullptr;
};

// Gives what `body` does, with the same bits. Its maps, and any reductions of them, may share their passes over memory.
// A value that two reductions use is computed for each.
Tensor Fused(absl::FunctionRef<Tensor()> body);

}  // namespace spool::internal
