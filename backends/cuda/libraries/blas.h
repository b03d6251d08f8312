// Blas: matrix products through cuBLAS, which is loaded for the first of them.
#pragma once

#include <spool/backends/cuda/array.h>

struct cublasContext;

namespace spool::internal::cuda {

class Job;

class Blas {
 public:
  void AllowTf32(bool allow) { tf32_ = allow; }
  bool allows_tf32() const { return tf32_; }

  // Sets c [..., m, n] to a [..., m, k] times b [..., k, n], or adds that to it. They are floating, and have the same
  // leading axes. `c` has the dtype of the others or its widened one, and each of its rows is dense. An operand is
  // copied only if cuBLAS cannot read it as it lies.
  void Multiply(Job& job, const Array& a, const Array& b, const Array& c, bool accumulate);

 private:
  absl::Status Start(Job& job);

  cublasContext* handle_ = nullptr;
  void* workspace_ = nullptr;
  bool started_ = false;
  bool tf32_ = false;
};

}  // namespace spool::internal::cuda
