// Matrix products, with the work that can be done on their results before those reach memory.
#pragma once

#include <spool/backends/cuda/job.h>

namespace spool::internal::cuda {

// As ProductCall has them, but with any strides for those that are read, and a bias of any floating dtype.
struct Product {
  Array a, b, c;
  Array bias = {};
  Array addend = {};
  ProductCall::Gelu gelu = ProductCall::Gelu::kNone;
  Array before_gelu = {};
  Array row_sums = {};
};

void Multiply(Job& job, Product product);

// Without any of that, and with leading axes.
inline void Multiply(Job& job, const Array& a, const Array& b, const Array& c, bool accumulate = false) {
  job.gpu().blas().Multiply(job, a, b, c, accumulate);
}

}  // namespace spool::internal::cuda
