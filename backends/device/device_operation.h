// DeviceOperation: what executing an op takes on every device. A back end adds only its kernels.
#pragma once

#include <spool/abstract/operation.h>

namespace spool::internal {

class Transaction;

// It checks the op, decomposes one that has no kernel, reads variables, and finds the inputs that results can be
// written over. Its context is a DeviceContext.
class DeviceOperation : public AbstractOperation {
 public:
  absl::Status Execute(absl::Span<Tensor> outputs) override;

 protected:
  using AbstractOperation::AbstractOperation;

  // The result of a view op on `source`. Undefined if the elements must be copied.
  Tensor TryView(const Tensor& source, const TensorSpec& spec) const;
  // All that follows the shape rule. The error does not name the op.
  absl::Status RunChecked(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results);

 private:
  // Finds the kernel for RunKernel. False if there is none.
  virtual bool ChooseKernel() = 0;
  // If so, any context for its device can work on its tensors.
  virtual bool UsesHostMemory() const { return false; }

  // The op has passed its shape rule before these three run, and its inputs are on the device. Their errors do not name
  // it.

  // A result that is defined already lies in the memory of an input, and the others are yet to be allocated.
  virtual absl::Status RunKernel(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) = 0;
  virtual absl::Status RunView(const TensorSpec& spec, Tensor& result) = 0;
  // Stores all the values of an AssignVariables, or none. The variables are locked.
  virtual absl::Status Assign(Tensor& result) = 0;

  // A new handle for memory that `owner` keeps alive.
  virtual Tensor ViewOf(const TensorSpec& spec, const Tensor& owner, void* data, const Dims& strides) const = 0;

  absl::Status ExecuteCast(Tensor& output);
  absl::Status ExecuteNow(absl::Span<Tensor> outputs);
  absl::Status CheckInputsAreHere() const;
  absl::Status Transfer(absl::Span<Tensor> outputs) const;
  Tensor ReuseUpdatedInputs(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results);
  Tensor Journal(Transaction& transaction) const;
};

}  // namespace spool::internal
