// Plain descriptions of what NVIDIA's libraries are asked to do. An adapter turns one into a plan, or refuses it.
//
// Each has an enum for the positions of its arrays. An array that is left out is empty, and those that are written have
// their strides already.
#pragma once

#include <spool/backends/cuda/array.h>

#include <absl/status/statusor.h>

#include <array>
#include <cuda_runtime_api.h>
#include <functional>
#include <variant>

namespace spool::internal::cuda {

// c [m, n] = gelu(a [m, k] b [k, n] + bias [n] + addend [m, n]). Each matrix has dense rows, or for a and b, columns.
// a and b share a dtype, and the others have that of c, which is theirs or f32.
struct ProductCall {
  enum Position : uint8_t { kA, kB, kC, kBias, kAddend, kBeforeGelu, kRowSums, kCount };
  // In its form with Tanh. kApply writes its input to kBeforeGelu, if that is there. kSlope multiplies the product by
  // its slope at kBeforeGelu instead. kRowSums [m] gets the sums of a's rows.
  enum class Gelu : int32_t { kNone, kApply, kSlope };

  Gelu gelu;
  int32_t tf32;
};

// Computes one of the three from the others, as Conv and its gradients do. They have two or three spatial axes, and no
// gaps.
struct ConvCall {
  enum Position : int32_t { kX, kWeight, kY };

  Position result;
  int32_t tf32;
  std::array<int64_t, 3> stride;
  std::array<int64_t, 3> padding;
  std::array<int64_t, 3> dilation;
};

// The arrays are [batch, heads, time, width], and every query sees a key. kLogSums is f32 [batch, heads, queries, 1].
// With a cotangent it gives the three gradients, and otherwise the result and any log sums.
struct AttentionCall {
  enum Position : uint8_t { kQuery, kKey, kValue, kResult, kLogSums, kCotangent, kOfQuery, kOfKey, kOfValue, kCount };
  enum class Mask : int32_t { kNone, kCausal, kCausalFromEnd };

  float scale;
  Mask mask;
};

// The matrices are [batch, rows, columns], dense by columns. kMatrices is written over, and kInfo is i32 [batch], of
// which an entry is not 0 after a failure.
struct FactorCall {
  enum Position : uint8_t { kMatrices, kInfo, kSecond, kThird, kFourth, kCount };
  enum class Kind : int32_t {
    kCholesky,  // Reads the lower triangle, and leaves the factor there.
    kSolve,     // Leaves the LU factors, and writes the solutions over kSecond.
    kEigh,      // Leaves the vectors, and writes the values to kSecond [batch, n].
    kQr,        // Not wide. Leaves q, and writes r to the upper triangle of kSecond.
    kSvd,       // Not wide. Writes u, s [batch, columns] and vt to the other three.
  };

  Kind kind;
};

// A stable sort of dense 64-bit keys, as unsigned numbers of so many bits, with an i64 for each.
struct SortCall {
  enum Position : uint8_t { kKeys, kValues, kSortedKeys, kSortedValues };

  int32_t bits;
};

// The running totals of dense i64.
struct ScanCall {
  enum Position : uint8_t { kTerms, kTotals };
};

// The unscaled transform of each line, as ops::kFft gives it. The arrays are dense, and aligned for complex numbers: a
// real one is [lines, n], and a complex one [lines, n, 2]. For a real result, the input is written over, and must have
// zeros for the imaginary parts that the op ignores.
struct FftCall {
  enum Position : uint8_t { kInput, kResult };

  int32_t inverse;
};

// None has padding, so equal calls have equal bytes.
using LibraryCall = std::variant<ProductCall, ConvCall, AttentionCall, FactorCall, SortCall, ScanCall, FftCall>;

// It is good for any arrays with the same dtypes, shapes, strides and alignment, and always gives the same bits.
struct Plan {
  int64_t workspace_bytes;
  // Queues the work.
  std::function<absl::Status(absl::Span<const Array> arrays, void* workspace)> run;
};

using Adapter = std::function<absl::StatusOr<Plan>(const LibraryCall& call, absl::Span<const Array> arrays)>;

// Each loads its library, for a stream of the current GPU. They are in adapters/, and the tests link doubles instead.
absl::StatusOr<Adapter> OpenCublasLt(cudaStream_t stream);
absl::StatusOr<Adapter> OpenCudnn(cudaStream_t stream);
absl::StatusOr<Adapter> OpenCusolver(cudaStream_t stream);
absl::StatusOr<Adapter> OpenCub(cudaStream_t stream);
absl::StatusOr<Adapter> OpenCufft(cudaStream_t stream);

// In bytes, up to 256.
inline int64_t AlignmentOf(const Array& array) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(array.data) | 256;
  return static_cast<int64_t>(address & (0 - address));
}

}  // namespace spool::internal::cuda
