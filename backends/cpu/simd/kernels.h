// The inner loops, compiled once for each instruction set and chosen when a context is created.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/backends/cpu/instruction_set.h>
#include <spool/backends/cpu/simd/linalg_kernels.h>
#include <spool/backends/cpu/simd/norm_kernels.h>
#include <spool/backends/cpu/simd/register_kernels.h>
#include <spool/ops/network/update.h>
#include <spool/ops/network/window_axis.h>
#include <spool/ops/op_list.h>

#include <absl/types/span.h>

#include <algorithm>
#include <array>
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

using ConvertLoop = void (*)(const void* source, void* destination, int64_t count);

enum class Fold : uint8_t { kSum, kMax, kMin, kProduct, kSumOfSquares };
inline constexpr int kNumFolds = 5;
// For f32, f64 and i64, with the sum of u8 in i64 too, perhaps that of rows of halves, and the sum of squares for f32
// alone. The extremes of f32 keep their dtype, and any other fold of it is in f64.
struct FoldLoops {
  // Folds each column of [rows, width], whose rows are `stride` apart, into its accumulator.
  void (*columns)(const void* input, int64_t rows, int64_t width, int64_t stride, void* accumulators);
  // Sets a result for each row of a dense [rows, length].
  void (*rows)(const void* input, int64_t rows, int64_t length, void* results);
};

template <class T>
struct MatrixView {
  const T* At(int64_t row, int64_t column) const { return data + row * row_stride + column * column_stride; }
  MatrixView Transposed() const { return {data, column_stride, row_stride}; }

  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

inline constexpr int64_t kGemmTileRows = 6;
inline constexpr int64_t kGemmBlockDepth = 256;
inline constexpr int64_t kMaxSparseRows = 9 * kGemmTileRows;
// A multiple of the width of a panel, on every instruction set.
inline constexpr int64_t kWidestPanel = 64;

// c [m, n] = a [m, k] times b [k, n], plus bias [n] or plus what c held.
template <class T>
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixView<T> a = {};
  MatrixView<T> b = {};
  T* c = nullptr;
  int64_t c_stride = 0;
  const T* bias = nullptr;
  bool accumulate = false;
  // If set, it is applied to each finished part of c. The inner loops leave that to their caller.
  ElementwiseLoop activation = nullptr;
};

// The same, with b in panels.
template <class T>
struct PanelProduct {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // Element [i, s] is at a + a_rows[i] + a_steps[s]. If there are no `a_rows`, the rows are `a_stride` apart.
  const T* a = nullptr;
  int64_t a_stride = 0;
  const int64_t* a_rows = nullptr;
  const int64_t* a_steps = nullptr;
  // Its columns come in panels, which are `panel_stride` apart.
  const T* b = nullptr;
  int64_t b_stride = 0;
  int64_t panel_stride = 0;
  // If there are `c_rows`, row i of the result goes to row c_rows[i].
  T* c = nullptr;
  int64_t c_stride = 0;
  const int64_t* c_rows = nullptr;
  const T* bias = nullptr;
  bool accumulate = false;
  // Whether a and c are too large for the cache, and worth fetching ahead.
  bool uncached = false;
};

// c [m, n] = a [m, k] times the transpose of b [n, k], whose rows are all dense. For a small n.
template <class T>
struct DotProducts {
  int64_t m;
  int64_t n;
  int64_t k;
  const T* a;
  int64_t a_stride;
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_row_stride;
  int64_t c_column_stride;
  bool accumulate;
};

// c [few, many] = a [few, k] times b [k, many], where b has f16 or bf16 and is read only once or twice.
struct FewRowProduct {
  int64_t few;
  int64_t many;
  int64_t k;
  // Both are dense.
  const float* a;
  float* c;
  const void* b;
  // Between the dense rows or columns of b.
  int64_t b_stride;
};

// Null where no instructions serve them.
struct HalfKernels {
  // By whether it is bf16, and by whether the columns of b are dense and not its rows.
  void (*multiply_few_rows[2][2])(const FewRowProduct& product);
  // Each element of a and b is a pair of bf16 that are adjacent along k, which counts pairs.
  void (*multiply_pairs)(const PanelProduct<float>& product);
};

// From [rows, columns] to [columns, rows].
template <class T>
struct Transposition {
  const T* from;
  int64_t from_stride;
  int64_t rows;
  int64_t columns;
  T* to;
  int64_t to_stride;
  // Whether each new row is filled up to whole vectors, with harmless values.
  bool padded = false;
};

// Windows over a vector's worth of planes, or of neighbouring pixels.
template <class T>
struct LaneWindows {
  const T* source;
  const int64_t* origins;
  int64_t count;
  // From a window's origin to each of its taps.
  const int64_t* offsets;
  int64_t taps;
  // The elements that a position counts for.
  int64_t unit;
};

// A square of points, and its 16 terms in Winograd's convolution. Each holds all the channels, and a term whole
// vectors.
template <class T>
struct WinogradTile {
  T* points[16];
  T* terms;
  int64_t stride;
  int64_t channels;
};

enum class LineFunction : uint8_t {
  kSoftmax,
  kLogSoftmax,
  kSoftmaxGrad,
  kLogSoftmaxGrad,
  kLogSumExp,
  kClassLoss,
  kClassLossGrad
};
inline constexpr int kNumLineFunctions = 7;

// Lines of `width` elements, for Softmax and its relatives. Side by side, their elements are kLinesSideBySide apart,
// and those of all that many are read and written.
inline constexpr int64_t kLinesSideBySide = 64;
template <class T>
struct Lines {
  int64_t count;
  int64_t width;
  // The logits, or else a cotangent.
  const T* x;
  // It may be x. LogSumExp and the losses of classes are one for each line.
  T* result;
  // The result of the forward pass, or for each line the cotangent of its loss.
  const T* y = nullptr;
  // For each line. The loss of a negative one is 0.
  const int64_t* classes = nullptr;
};

template <class T>
struct FloatKernels {
  // The elements in a vector, and the columns in a panel.
  int64_t lanes;
  int64_t panel_columns;
  ElementwiseLoop add;
  void (*multiply_panels)(const PanelProduct<T>& product);
  // y [n] = x [k] times packed panels, plus a bias that is as wide as those.
  void (*multiply_row)(int64_t n, int64_t k, const T* x, const T* panels, const T* bias, T* y);
  // Does the rows in which a has many zeros, lists the others, and gives their count. It skips the zeros, so b must be
  // finite. That is packed, at most a block deep, and a multiple of four vectors wide. The steps of a are adjacent.
  int64_t (*multiply_sparse)(const PanelProduct<T>& product, int64_t* dense_rows);
  // Of whole rows of panels. If so, each of the elements is finite too.
  bool (*sum_is_finite)(const T* elements, int64_t count);
  // A vector's worth of columns at a time, which must be adjacent in b.
  void (*multiply_narrow)(const Gemm<T>& product);
  void (*multiply_dots)(const DotProducts<T>& product);
  // Copies b [depth, columns], whose rows are dense, into panels.
  void (*pack_rows)(const T* b, int64_t stride, int64_t depth, int64_t columns, T* panels, int64_t panel_stride);
  void (*transpose)(const Transposition<T>& transposition);
  // For squares with sides of 2, 3 and 4. The way back adds a bias, if given, and says whether the sums were finite.
  std::array<void (*)(const WinogradTile<T>& tile), 3> to_terms;
  std::array<bool (*)(const WinogradTile<T>& tile, const T* bias), 2> from_terms;
  // sums[places[i]] = the bias, plus each tap of window i times its weight.
  void (*weigh_windows)(const LaneWindows<T>& windows, const T* weights, const T* bias, const int64_t* places, T* sums);
  // sums[tap] += that tap of each window i times factors[i].
  void (*correlate_windows)(const LaneWindows<T>& windows, const T* factors, T* sums);
  // Over planes that lie side by side. A NaN wins, and otherwise the first of the greatest.
  void (*max_of_windows)(absl::Span<const Window> windows, const T* source, int64_t planes, T* maxima, int64_t* places);
  // By LineFunction. The first kind has lines that follow each other, and the second has them side by side.
  std::array<void (*)(const Lines<T>& lines), kNumLineFunctions> along_lines;
  std::array<void (*)(const Lines<T>& lines), kNumLineFunctions> across_lines;
  // The other arrays are laid out like the group's x, or like its weight. The sums for those are added to.
  void (*normalize)(const NormGroup<T>& group, const T* bias, T* y);
  void (*normalize_grad)(const NormGroup<T>& group, const T* g, T* of_x, T* of_weight, T* of_bias);
  RowKernels<T> rows;
  bool (*all_finite)(const T* x, int64_t count);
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
  // As ConvertElements.
  void Convert(DType from, const void* source, DType to, void* destination, int64_t count) const;
  FoldLoops Folding(Fold fold, DType dtype) const { return folds[static_cast<int>(fold)][static_cast<int>(dtype)]; }
  template <class T>
  const FloatKernels<T>& of() const {
    if constexpr (std::is_same_v<T, float>) {
      return f32;
    } else {
      return f64;
    }
  }

  InstructionSet set;
  std::string_view instruction_set;
  int64_t vector_bytes;
  ElementwiseLoop elementwise[kNumElementwiseOps][kNumDTypes];
  ActivationLoop activations[kNumElementwiseOps][2][2];
  ElementwiseLoop summed[kNumElementwiseOps][2];
  FoldLoops folds[kNumFolds][kNumDTypes];
  // Null for the pairs that have no loop of their own.
  ConvertLoop converts[kNumDTypes][kNumDTypes];
  // The two halves of each block, whose counters go up from (first, draw). It may write up to 24 blocks more.
  void (*philox)(uint64_t key, uint64_t first, uint64_t draw, int64_t blocks, uint64_t* bits);
  // The leading bits of each, as a fraction.
  void (*unit_floats)(const uint64_t* bits, int64_t count, float* fractions);
  void (*unit_doubles)(const uint64_t* bits, int64_t count, double* fractions);
  ColumnKernels columns;
  LinalgKernels linalg;
  HalfKernels halves;
  LaneLoop lanes;
  // Repeats eight bytes over whole lines of the cache.
  void (*fill)(uint64_t pattern, int64_t lines, void* destination);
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
void AddLinalgLoops(InstructionSet set, SimdKernels& kernels);
void AddProductLoops(InstructionSet set, SimdKernels& kernels);
void AddRowLoops(InstructionSet set, SimdKernels& kernels);

}  // namespace spool::internal
