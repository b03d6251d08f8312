// The inner loops, compiled once for each instruction set and chosen when a context is created.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/backends/cpu/instruction_set.h>
#include <spool/ops/op_list.h>
#include <spool/ops/update.h>

#include <absl/types/span.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace spool::internal {

// Applies an op to `count` adjacent elements of each input. The output may be one of the inputs.
using ElementwiseLoop = void (*)(int64_t count, void* output, const void* const* inputs);

// X(function, its slope). A gradient needs both of the same argument, and they share most of their work.
#define SPOOL_PAIRED_OPS(X) X(Tanh, TanhSlope) X(Sigmoid, SigmoidSlope) X(Sin, Cos)
// The functions that have an ActivationLoop on their own too.
#define SPOOL_LONE_ACTIVATIONS(X) X(Exp) X(Tanh) X(Sigmoid)

// x * factor + addend, and then its negative if asked. Those two may be null.
struct ActivationArgument {
  const void* x;
  const void* factor;
  const void* addend;
  bool negated;
};
// For f32 or f64. These loops wait on arithmetic, so they can read and combine several inputs at little cost.
using ActivationLoop = void (*)(int64_t count, void* first, void* second, const ActivationArgument& argument);

// The binary ops that have a loop for op(a, b) + c too, for f32 and f64. Gradients are mostly sums of products.
#define SPOOL_SUMMED_OPS(X) X(Add) X(Mul) X(ChainProduct)

enum class Fold : uint8_t { kSum, kMax, kMin };
// Folds each column of a dense [rows, width] into its accumulator: a double for floats, and otherwise an int64_t.
using FoldLoop = void (*)(const void* input, int64_t rows, int64_t width, void* accumulators);

template <class T>
struct MatrixView {
  const T* At(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  MatrixView Transposed() const { return {data, column_stride, row_stride}; }

  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

inline constexpr int64_t kGemmTileRows = 6;
// A multiple of the width of a tile, on every instruction set.
inline constexpr int64_t kGemmPanelColumns = 64;
// A packed block of b is this deep and this wide: 256 KB, which stays in the second-level cache.
inline constexpr int64_t kGemmBlockDepth = 256;
template <class T>
inline constexpr int64_t kGemmBlockColumns = 1024 / sizeof(T);

// In the units of CpuDevice::TasksFor.
constexpr int64_t GemmCost(int64_t m, int64_t n, int64_t k) { return m * n * (k / 8 + 1); }

// c [m, n] = a [m, k] times b [k, n], plus bias [n] or plus what c held.
template <class T>
struct Gemm {
  int64_t Cost() const { return GemmCost(m, n, k); }
  int64_t ScratchSize() const {
    const int64_t panels = (std::min(n, kGemmBlockColumns<T>) + kGemmPanelColumns - 1) / kGemmPanelColumns;
    return std::min(k, kGemmBlockDepth) * panels * kGemmPanelColumns;
  }

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView<T> a = {};
  MatrixView<T> b = {};
  T* c = nullptr;
  int64_t c_stride = 0;
  const T* bias = nullptr;
  bool accumulate = false;
  // If set, these are applied in turn to each finished strip of c. The first has an entry for each row.
  const T* row_bias = nullptr;
  ElementwiseLoop activation = nullptr;
};

// `count` adjacent elements of a patch matrix, and where in the image the first of them comes from.
struct PatchRun {
  int64_t patch;
  int64_t image;
  int64_t count;
};

// Elements that share their statistics: `runs` runs of `length`, which start `stride` apart.
template <class T>
struct NormGroup {
  const T* x = nullptr;
  // That of the group's first channel.
  const T* weight = nullptr;
  bool centre = true;
  double eps = 0;
  int64_t runs = 0;
  int64_t length = 0;
  int64_t stride = 0;
  // How the channel advances: with each element, or else by this much with each run.
  bool channel_per_element = false;
  int64_t channel_step = 0;
};

template <class T>
struct FloatKernels {
  void (*gemm)(const Gemm<T>& product, T* scratch);
  // Within a run, the image advances by `stride`.
  void (*gather_runs)(absl::Span<const PatchRun> runs, int64_t stride, const T* image, T* patches);
  void (*scatter_runs)(absl::Span<const PatchRun> runs, int64_t stride, const T* patches, T* image);
  void (*softmax)(const T* row, int64_t width, T* result);
  void (*log_softmax)(const T* row, int64_t width, T* result);
  // The result may be `g`.
  void (*softmax_grad)(const T* g, const T* y, int64_t width, T* result);
  void (*log_softmax_grad)(const T* g, const T* y, int64_t width, T* result);
  T (*class_loss)(const T* logits, int64_t width, int64_t target);
  void (*class_loss_grad)(const T* logits, int64_t width, int64_t target, T g, T* result);
  // The other arrays are laid out like the group's x, or like its weight. The sums for those are added to.
  void (*normalize)(const NormGroup<T>& group, const T* bias, T* y);
  void (*normalize_grad)(const NormGroup<T>& group, const T* g, T* of_x, double* of_weight, double* of_bias);
  void (*adam)(const AdamCoefficients& coefficients, int64_t count, const T* gradient, T* parameter, T* mean,
               T* mean_square);
};

struct SimdKernels {
  // `dtype` is that of the op's last input. Null for f16, bf16, and dtypes that the op does not take.
  ElementwiseLoop Elementwise(const OpDef& def, DType dtype) const {
    return elementwise[def.id - kNumCoreOps][static_cast<int>(dtype)];
  }
  // For a pair, `def` is its first op.
  ActivationLoop Activation(const OpDef& def, bool paired, DType dtype) const {
    return activations[def.id - kNumCoreOps][paired ? 1 : 0][dtype == DType::kF64 ? 1 : 0];
  }
  ElementwiseLoop Summed(const OpDef& def, DType dtype) const {
    return summed[def.id - kNumCoreOps][dtype == DType::kF64 ? 1 : 0];
  }
  FoldLoop Folding(Fold fold, DType dtype) const { return folds[static_cast<int>(fold)][static_cast<int>(dtype)]; }
  template <class T>
  const FloatKernels<T>& of() const {
    if constexpr (std::is_same_v<T, float>) {
      return f32;
    } else {
      return f64;
    }
  }

  std::string_view instruction_set;
  int64_t vector_bytes;
  ElementwiseLoop elementwise[kNumElementwiseOps][kNumDTypes];
  ActivationLoop activations[kNumElementwiseOps][2][2];
  ElementwiseLoop summed[kNumElementwiseOps][2];
  FoldLoop folds[3][kNumDTypes];
  // Like memcpy, but past the cache. Other threads see the bytes only after hwy::FlushStream.
  void (*stream)(const void* source, void* destination, int64_t bytes);
  FloatKernels<float> f32;
  FloatKernels<double> f64;
};

// The kernels for the best instruction set that this machine has, up to `widest`.
SimdKernels BestSimdKernels(InstructionSet widest);

// Each fills in the kernels of one file.
void AddFloatLoops(InstructionSet set, SimdKernels& kernels);
void AddIntegerLoops(InstructionSet set, SimdKernels& kernels);
void AddFolds(InstructionSet set, SimdKernels& kernels);
void AddGemm(InstructionSet set, SimdKernels& kernels);
void AddPatchRuns(InstructionSet set, SimdKernels& kernels);
void AddStream(InstructionSet set, SimdKernels& kernels);
void AddSoftmax(InstructionSet set, SimdKernels& kernels);
void AddNormalize(InstructionSet set, SimdKernels& kernels);
void AddAdam(InstructionSet set, SimdKernels& kernels);

}  // namespace spool::internal
