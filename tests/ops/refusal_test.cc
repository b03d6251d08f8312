#include "tests/expect.h"

namespace spool {
namespace {

// Bad arguments, each of which must be refused in the name of the function that was called.

const Tensor& Matrix() {
  static const Tensor matrix = Ones({2, 3});
  return matrix;
}

Tensor Indices(std::initializer_list<int64_t> values) { return Constant(values); }

TEST(RefusalTest, Shapes) {
  EXPECT_TRUE(FailsWith(Matrix() + Ones(2), "Add: cannot broadcast f32[2,3] with f32[2]"));
  EXPECT_TRUE(FailsWith(Matrix() > Ones(2), "Greater: cannot broadcast"));
  EXPECT_TRUE(FailsWith(Reshape(Matrix(), {4, 2}), "Reshape: cannot reshape f32[2,3] to [4,2]"));
  EXPECT_TRUE(FailsWith(Reshape(Matrix(), {-1, -1}), "only one size"));
  EXPECT_TRUE(FailsWith(Reshape(Ones({0, 3}), {0, -1}), "no single size for -1"));
  EXPECT_TRUE(FailsWith(BroadcastTo(Matrix(), 3), "BroadcastTo: cannot broadcast f32[2,3] to [3]"));
  EXPECT_TRUE(FailsWith(Concat({Matrix(), Ones({2, 4})}), "Concat: cannot join"));
  EXPECT_TRUE(FailsWith(Concat({}), "Concat: needs at least one tensor"));
  EXPECT_TRUE(FailsWith(Stack({Matrix(), Ones(3)}), "Stack: the shapes"));
  EXPECT_TRUE(FailsWith(Split(Matrix(), {1, 1}, 1)[1], "Split: the sizes [1,1] do not add up"));
  EXPECT_TRUE(FailsWith(MatMul(Ones({2, 4, 3}), Ones({3, 3, 1})), "leading axes do not broadcast"));
  EXPECT_TRUE(FailsWith(MatMul(Ones({}), Matrix()), "MatMul: cannot multiply f32[] by f32[2,3]"));
  EXPECT_TRUE(FailsWith(Linear(Ones({5, 4, 2}), Matrix()), "Linear: the weight f32[2,3] needs inputs of size 3"));
  EXPECT_TRUE(FailsWith(Linear(Matrix(), Matrix(), Ones(3)), "needs a bias of f32[2]"));
  EXPECT_TRUE(FailsWith(MseLoss(Ones(2), Ones(3)), "MseLoss: cannot broadcast"));
  EXPECT_TRUE(FailsWith(CrossEntropy(Matrix(), Indices({0, 1, 2})), "CrossEntropy: the logits f32[2,3] need"));
  EXPECT_TRUE(FailsWith(LayerNorm(Matrix(), Ones(2)), "LayerNorm: f32[2,3] needs a weight and a bias of f32[3]"));
  EXPECT_TRUE(FailsWith(Attention(Matrix(), Matrix(), Matrix()), "Attention: the query"));
  EXPECT_TRUE(FailsWith(Constant<float>({1, 2, 3}, {2, 2}), "Constant: f32[2,2] has 4 elements, but got 3 values"));
  EXPECT_TRUE(FailsWith(SumTo(Matrix(), 2), "SumTo: [2] does not broadcast"));
}

TEST(RefusalTest, SizesOutOfAllProportion) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_TRUE(FailsWith(Ones({kHuge, kHuge}), "Ones: the shape [1099511627776,1099511627776] has too many elements"));
  EXPECT_TRUE(FailsWith(Ones({kHuge, 1}) + Ones(kHuge), "too many elements"));
  EXPECT_TRUE(FailsWith(Exp(Ones({kHuge, 1000})), "Exp: out of memory for f32[1099511627776,1000]"));
  EXPECT_TRUE(FailsWith(Ones(Shape::Filled(17, 1)), "at most 16 axes"));
  EXPECT_TRUE(FailsWith(Unsqueeze(Ones(Shape::Filled(16, 1)), 0), "Unsqueeze: a tensor can have at most 16 axes"));
}

TEST(RefusalTest, Axes) {
  EXPECT_TRUE(FailsWith(Sum(Matrix(), 2), "Sum: axis 2 is out of range for f32[2,3]"));
  EXPECT_TRUE(FailsWith(Mean(Matrix(), {1, -1}), "Mean: [1,-1] names axis 1 of f32[2,3] twice"));
  EXPECT_TRUE(FailsWith(Any(Matrix(), -3), "Any: axis -3"));
  EXPECT_TRUE(FailsWith(ArgMax(Ones({2, 0}), 1), "ArgMax: axis 1 of f32[2,0] is empty"));
  EXPECT_TRUE(FailsWith(Permute(Matrix(), 0), "Permute: [0] does not name each axis"));
  EXPECT_TRUE(FailsWith(Transpose(Ones(3)), "Transpose: axis -2"));
  EXPECT_TRUE(FailsWith(Flatten(Matrix(), 1, 0), "Flatten: axis 1"));
  EXPECT_TRUE(FailsWith(Softmax(Matrix(), INT64_MIN), "Softmax: axis"));
  EXPECT_TRUE(FailsWith(Slice(Ones({}), 0, 0, 1), "Slice: axis 0 is out of range for f32[]"));
  EXPECT_TRUE(FailsWith(Select(Ones({}), 0, 0), "Select: "));
  EXPECT_TRUE(FailsWith(Concat({Ones({}), Ones({})}), "Concat: axis 0"));
}

TEST(RefusalTest, DTypes) {
  EXPECT_TRUE(FailsWith(-Ones(2, DType::kBool), "Neg: is not defined for bool[2]"));
  EXPECT_TRUE(FailsWith(Where(Matrix(), 1, 2), "Where: the condition must be bool"));
  EXPECT_TRUE(FailsWith(Mean(Arange(3)), "Mean: needs a floating dtype, but got i64[3]"));
  EXPECT_TRUE(FailsWith(MatMul(Matrix(), Ones(3, DType::kF64)), "their dtypes differ"));
  EXPECT_TRUE(FailsWith(Take(Matrix(), Ones(1)), "Take: the indices must be integers"));
  EXPECT_TRUE(FailsWith(Tanh(Tensor()), "Tanh: an argument is an undefined tensor"));
  EXPECT_TRUE(FailsWith(Arange(2) + Tensor(), "Add: an argument is an undefined tensor"));
}

TEST(RefusalTest, Indices) {
  EXPECT_TRUE(FailsWith(Take(Matrix(), Indices({0, 2})), "Take: index 2 is out of range for axis 0 of f32[2,3]"));
  EXPECT_TRUE(FailsWith(Take(Matrix(), Indices({-4}), 1), "Take: index -4"));
  EXPECT_TRUE(FailsWith(Take(Ones({0, 3}), Indices({0})), "Take: every index is out of range"));
  EXPECT_TRUE(FailsWith(ScatterAdd(Ones(3), Indices({INT64_MAX}), Ones(1), 0), "ScatterAdd: index"));
  EXPECT_TRUE(FailsWith(TakeAlongAxis(Matrix(), Indices({0}), 0), "TakeAlongAxis: the indices i64[1] do not fit"));
  EXPECT_TRUE(FailsWith(Select(Matrix(), 1, 3), "Select: index 3"));
  EXPECT_TRUE(FailsWith(CrossEntropy(Matrix(), Indices({0, -1})), "CrossEntropy: index -1 is out of range"));
}

TEST(RefusalTest, Matrices) {
  EXPECT_TRUE(FailsWith(Inverse(Matrix()), "Inverse: needs square matrices, but got f32[2,3]"));
  EXPECT_TRUE(FailsWith(Inverse(Reshape(Arange(1.0, 10.0), {3, 3})), "Inverse: the matrix f32[3,3] is singular"));
  EXPECT_TRUE(
      FailsWith(Cholesky(Stack({Eye(2), -Eye(2)})), "Cholesky: matrix 1 of f32[2,2,2] is not positive definite"));
  EXPECT_TRUE(FailsWith(Solve(Eye(3), Matrix()), "Solve: cannot solve f32[3,3] for f32[2,3]"));
  EXPECT_TRUE(FailsWith(Svd(Ones(3)).vt, "Svd: needs a matrix"));
  EXPECT_TRUE(FailsWith(Det(Eye(2, DType::kI32)), "Det: needs a floating dtype"));
  EXPECT_TRUE(FailsWith(Diagonal(Ones(3)), "Diagonal: needs a matrix"));
}

TEST(RefusalTest, Equations) {
  EXPECT_TRUE(FailsWith(Einsum("ij,jk", {Matrix()}), "Einsum: cannot use \"ij,jk\": it has 2 operands, but got 1"));
  EXPECT_TRUE(FailsWith(Einsum("ij,jk", {Matrix(), Matrix()}), "axis 0 of f32[2,3] does not match"));
  EXPECT_TRUE(FailsWith(Einsum("ijk", {Matrix()}), "it gives 3 axes to f32[2,3]"));
  EXPECT_TRUE(FailsWith(Einsum("ij->ii", {Matrix()}), "in the result only once"));
  EXPECT_TRUE(FailsWith(Einsum("i\x1b", {Matrix()}), "\"i\\x1b\": an axis must be a letter"));
  EXPECT_TRUE(FailsWith(Einsum("......", {Matrix()}), "a single \"...\""));
  EXPECT_TRUE(FailsWith(Einsum("abcdefghijklmnopq...", {Matrix()}), "at most 16 axes"));
}

TEST(RefusalTest, Options) {
  const Tensor image = Ones({1, 4, 5, 5});
  const Tensor weight = Ones({2, 4, 3, 3});
  Generator rng(0);
  EXPECT_TRUE(FailsWith(Conv(image, weight, {.stride = 0}), "the stride [0,0] must be between 1"));
  EXPECT_TRUE(FailsWith(Conv(image, weight, {.padding = {1, 1, 1}}), "does not fit 2 spatial axes"));
  EXPECT_TRUE(FailsWith(Conv(image, weight, {.dilation = 3}), "a window that spans 7 does not fit"));
  EXPECT_TRUE(FailsWith(Conv(image, weight, {.groups = 0}), "do not divide into 0 groups"));
  EXPECT_TRUE(FailsWith(Conv(image, weight, {.groups = 2}), "has 2 channels in a group, and the weight takes 4"));
  EXPECT_TRUE(FailsWith(Conv(image, weight, Ones(4)), "Conv: the weight f32[2,4,3,3] needs a bias of f32[2]"));
  EXPECT_TRUE(FailsWith(MaxPool(image, {}), "MaxPool: the kernel size []"));
  EXPECT_TRUE(FailsWith(AvgPool(image, {.kernel_size = 2, .padding = 2}), "more than half the kernel size"));
  EXPECT_TRUE(FailsWith(Slice(image, 0, 0, 1, 0), "Slice: the step must be positive"));
  EXPECT_TRUE(
      FailsWith(Conv(image, weight, {.stride = 2, .same_padding = true}), "Conv: same_padding needs a stride of 1"));
  EXPECT_TRUE(
      FailsWith(ConvTranspose(image, Ones({4, 1, 2, 2}), {.output_padding = 1}), "ConvTranspose: the output_padding"));
  EXPECT_TRUE(FailsWith(Pad(image, {{5, 0}}, {.mode = PadMode::kReflect}), "Pad: axis 3 of f32[1,4,5,5] is too short"));
  EXPECT_TRUE(FailsWith(Pad(image, {{INT64_MAX, INT64_MAX}}), "Pad: "));
  EXPECT_TRUE(FailsWith(Tile(image, {INT64_MAX / 4}), "Tile: "));
  EXPECT_TRUE(FailsWith(TopK(image, 6).values, "TopK: cannot take 6 entries"));
  EXPECT_TRUE(FailsWith(Resize(image, {0, 2}), "Resize: cannot resize"));
  EXPECT_TRUE(FailsWith(GroupNorm(image, 3), "GroupNorm: the channels of f32[1,4,5,5] do not divide into 3 groups"));
  EXPECT_TRUE(FailsWith(Rope(image), "Rope: needs [..., time, width] with an even width"));
  EXPECT_TRUE(FailsWith(Arange(0, 1, 0), "Arange: cannot go from 0 to 1 in steps of 0"));
  EXPECT_TRUE(FailsWith(RandomTruncatedNormal(2, rng, {.low = 50, .high = 60}), "has no values from 50 to 60"));
  EXPECT_TRUE(FailsWith(Dropout(image, 1.5, rng), "Dropout: the rate"));
  EXPECT_TRUE(FailsWith(RandomInteger(2, 3, 3, rng), "RandomInteger: there is no integer"));
  EXPECT_TRUE(FailsWith(RandomNormal(2, rng, {.dtype = DType::kI32}), "RandomNormal: needs a floating dtype"));
  EXPECT_TRUE(FailsWith(RandomPermutation(-1, rng), "RandomPermutation: "));
}

}  // namespace
}  // namespace spool
