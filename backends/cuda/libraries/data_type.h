// The dtypes as NVIDIA's math libraries name them.
#pragma once

#include <spool/abstract/dtype.h>

#include <library_types.h>

namespace spool::internal::cuda {

// For a floating dtype.
inline cudaDataType DataTypeOf(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::kF32 ? CUDA_R_32F : CUDA_R_64F;
}

}  // namespace spool::internal::cuda
