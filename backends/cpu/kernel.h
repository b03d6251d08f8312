// CpuKernel: the code that computes one op in host memory.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/strided_handle.h>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/types/span.h>

namespace spool {
namespace internal {
class CpuDevice;
struct KernelLayout;
}  // namespace internal

// The arguments of a kernel. They have passed the op's shape rule, and the outputs are allocated, dense and unwritten.
class CpuKernelCall {
 public:
  // The inputs or the outputs.
  using Arrays = absl::Span<const StridedHandle* const>;

  // Only the library calls this.
  CpuKernelCall(const internal::CpuDevice& device, const OpDef& def, Attrs attrs, Arrays inputs, Arrays outputs)
      : device_(device), def_(def), attrs_(attrs), inputs_(inputs), outputs_(outputs) {}

  // The op, and its attributes.
  const OpDef& def() const { return def_; }
  Attrs attrs() const { return attrs_; }
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return attrs_[key];
  }

  // The inputs, and the outputs, which are allocated already.
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  Arrays inputs() const { return inputs_; }
  Arrays outputs() const { return outputs_; }
  const StridedHandle& input(int i) const { return *inputs_[i]; }
  const StridedHandle& output(int i = 0) const { return *outputs_[i]; }
  // The elements. T must match the dtype.
  template <class T>
  const T* in(int i) const {
    return static_cast<const T*>(input(i).data());
  }
  template <class T>
  T* out(int i = 0) const {
    return static_cast<T*>(output(i).data());
  }

  // Calls body(begin, end) for ranges that together cover 0 to `count`, on as many threads as the work is worth. One
  // item takes about as long as adding `cost` pairs of floats. The body must not throw.
  void ParallelFor(int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t)> body) const;

  // Only the library calls this.
  const internal::CpuDevice& device() const { return device_; }

 private:
  const internal::CpuDevice& device_;
  const OpDef& def_;
  Attrs attrs_;
  Arrays inputs_;
  Arrays outputs_;
};

// A kernel is not called when all its outputs are empty.
struct CpuKernel {
  // Fills in the outputs. Its error becomes that of the op.
  absl::Status (*run)(const CpuKernelCall& call);
  // If false, the inputs are made dense first, and those of a user's elementwise op are broadcast.
  bool takes_strides = false;
  // If false, f16 and bf16 arguments appear as f32.
  bool takes_halves = false;
  // For built-in kernels whose arguments are not all row-major.
  const internal::KernelLayout* layout = nullptr;
};

}  // namespace spool
