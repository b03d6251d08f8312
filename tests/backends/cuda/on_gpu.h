// For tests that run on a GPU, real or emulated. Their program creates its tensors on cuda:0.
#pragma once

#include <spool/devices/cuda.h>

#include <cmath>
#include <functional>
#include <vector>

#include "tests/expect.h"

namespace spool {

using List = std::vector<Tensor>;

inline constexpr DType kFloatingDTypes[] = {DType::kF64, DType::kF32, DType::kF16, DType::kBF16};

// A few roundings of the dtype.
inline double Rounding(DType dtype) { return std::ldexp(IsHalf(dtype) ? 4 : 256, -internal::SignificantBits(dtype)); }

inline Tensor Integers(const Shape& shape, int seed, int64_t below) {
  return Cast(Floor(Sample(shape, seed, 0, static_cast<double>(below))), DType::kI64);
}

// The same elements, with the channels innermost in memory.
inline Tensor ChannelsLast(const Tensor& x) {
  return MoveAxis(Reshape(Flatten(MoveAxis(x, 1, -1)), MoveAxis(x, 1, -1).shape()), -1, 1);
}

inline CudaContext& TheGpu() { return **CudaContext::Open(0); }

// Whether `f` gives on the GPU what it gives on the CPU. It makes its own inputs.
inline testing::AssertionResult AgreesWithCpu(const std::function<std::vector<Tensor>()>& f, double tolerance = 1e-12) {
  const std::vector<Tensor> got = f();
  for (const Tensor& result : got) {
    if (result.ok() && result.device() != "cuda:0")
      return testing::AssertionFailure() << "it is on " << result.device();
  }
  const DeviceScope on_cpu("cpu");
  return AllMatch(got, f(), tolerance);
}

// The value of `f` and its gradients, under a cotangent that is not all ones.
inline std::vector<Tensor> WithGradients(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                                         const std::vector<Tensor>& inputs) {
  auto [value, pullback] = Vjp(f, inputs);
  std::vector<Tensor> results = pullback(Sample(value.shape(), 99, -1, 1, value.dtype()));
  results.push_back(value);
  return results;
}

}  // namespace spool
