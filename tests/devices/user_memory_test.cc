#include <spool/devices/eigen.h>

#include <array>
#include <dlpack/dlpack.h>

#include "tests/expect.h"

namespace spool {
namespace {

TEST(UserMemoryTest, CopyOfCopiesAndBorrowDoesNot) {
  std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const Tensor copied = CopyOf(values, {2, 3});
  EXPECT_EQ(Address(Borrow(values, {2, 3})), values.data());
  values[0] = 9;
  EXPECT_TRUE(Holds(copied, {2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(Holds(Borrow(values.data() + 1, 2, {.strides = 3}), 2, {2, 5}));
  const uint8_t bytes[] = {1, 2};
  EXPECT_EQ(Borrow(bytes, {1, 2}).spec(), (TensorSpec{DType::kU8, {1, 2}}));
  EXPECT_EQ(CopyOf(std::array{1.0, 2.0}).spec(), (TensorSpec{DType::kF64, 2}));
  EXPECT_TRUE(FailsWith(Borrow(values, {2, 2}), "Borrow: 6 elements do not fit the shape [2,2]"));
  EXPECT_TRUE(FailsWith(Borrow(values, 3, {.strides = 3}), "do not fit"));
  EXPECT_TRUE(FailsWith(Borrow(static_cast<float*>(nullptr), 3), "the address is null"));
}

TEST(UserMemoryTest, BorrowedMemoryIsNeverWrittenAndItsOwnerIsKept) {
  auto values = std::make_shared<std::vector<double>>(100, 1.0);
  const std::weak_ptr<std::vector<double>> alive = values;
  EXPECT_TRUE(Holds(Max(-Reshape(Borrow(*values), {10, 10})), {}, {-1}));
  const Variable weight(Borrow(*values));
  ASSERT_TRUE(Succeeds(nn::Adam({weight}).Step({Ones(100, DType::kF64)})));
  EXPECT_EQ(*values, std::vector<double>(100, 1.0));

  Tensor view = Slice(Borrow(*values, 100, {.owner = values}), 0, 1, 3);
  values.reset();
  EXPECT_TRUE(Holds(view, 2, {1, 1}));
  view = {};
  EXPECT_TRUE(alive.expired());
}

TEST(UserMemoryTest, ViewOfRefusesWhatHasNoSuchElements) {
  EXPECT_TRUE(FailsWith(ViewOf<float>(Sample(2)).status(), "ViewOf: f64[2] has no elements of f32"));
  Grad([](const Tensor& x) {
    EXPECT_TRUE(FailsWith(ViewOf<double>(x).status(), "is being transformed"));
    return x;
  })(Scalar(1.0));
}

TEST(UserMemoryTest, EigenMapsBothWays) {
  const Eigen::Matrix<double, 2, 3> by_columns{{1, 2, 3}, {4, 5, 6}};
  EXPECT_EQ(Address(BorrowEigen(by_columns)), by_columns.data());
  EXPECT_TRUE(Holds(BorrowEigen(by_columns.rightCols(2)), {2, 2}, {2, 3, 5, 6}));
  EXPECT_TRUE(Holds(BorrowEigen(by_columns.row(1)), 3, {4, 5, 6}));
  EXPECT_TRUE(Holds(CopyOfEigen(2 * by_columns), {2, 3}, {2, 4, 6, 8, 10, 12}));

  const auto mapped = AsEigen<double>(Transpose(F64({1, 2, 3, 4, 5, 6}, {2, 3})));
  EXPECT_EQ(*mapped, by_columns.transpose());
  EXPECT_EQ(*AsEigen<float>(Full(3, 7)), Eigen::Vector3f::Constant(7));
  EXPECT_EQ(*AsEigen<double>(Flip(F64({1, 2}), 0)), Eigen::Vector2d(2, 1));
  EXPECT_TRUE(FailsWith(AsEigen<float>(Ones({1, 1, 1})).status(), "more than two axes"));
}

TEST(UserMemoryTest, DLPackGoesBothWaysWithoutACopy) {
  const Tensor x = Transpose(Sample({20, 3}, 0, -1, 1, DType::kBF16));
  DLManagedTensor* exported = ToDLPack(x).value();
  const DLTensor& described = exported->dl_tensor;
  EXPECT_EQ(described.data, Address(x));
  EXPECT_EQ(std::vector<int64_t>({described.shape[0], described.shape[1], described.strides[0], described.strides[1],
                                  described.dtype.code, described.dtype.bits}),
            std::vector<int64_t>({3, 20, 1, 3, kDLBfloat, 16}));
  const Tensor back = FromDLPack(exported);
  EXPECT_EQ(Address(back), Address(x));
  EXPECT_TRUE(Matches(back, x));
}

TEST(UserMemoryTest, DLPackCarriesComplexViews) {
  const Tensor z = Transpose(ViewAsComplex(Sample({2, 3, 2})));
  DLManagedTensor* exported = ToDLPack(z).value();
  const DLTensor& described = exported->dl_tensor;
  EXPECT_EQ(
      std::vector<int64_t>({described.strides[0], described.strides[1], described.dtype.code, described.dtype.bits}),
      std::vector<int64_t>({1, 3, kDLComplex, 128}));
  EXPECT_TRUE(Matches(FromDLPack(exported), z));
}

TEST(UserMemoryTest, FromDLPackCallsTheDeleterOnceEvenIfItRefuses) {
  int32_t elements[] = {7, 8, 9};
  int64_t size = 2;
  int deleted = 0;
  DLManagedTensor managed{{elements, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &size, nullptr, sizeof(int32_t)},
                          &deleted,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_TRUE(Holds(FromDLPack(&managed), 2, {8, 9}));
  EXPECT_EQ(deleted, 1);
  managed.dl_tensor.dtype.code = kDLComplex;
  EXPECT_TRUE(FailsWith(FromDLPack(&managed), "FromDLPack: Spool has no dtype for the type code 5"));
  EXPECT_EQ(deleted, 2);
}

}  // namespace
}  // namespace spool
