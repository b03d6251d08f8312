#include <stdexcept>

#include "tests/expect.h"

namespace spool {
namespace {

class HandlerScope {
 public:
  explicit HandlerScope(ErrorHandler handler) : outer_(SetErrorHandler(handler)) {}
  ~HandlerScope() { SetErrorHandler(outer_); }

 private:
  ErrorHandler outer_;
};

Tensor BadProduct() { return MatMul(Ones({2, 3}), Ones({4, 5})); }

TEST(ErrorTest, TheFirstErrorPassesThroughLaterOps) {
  const Tensor failed = Sum(Reshape(Tanh(BadProduct()) + Ones(7), {7, 1}), 1);
  EXPECT_EQ(failed.status().message(), "MatMul: cannot multiply f32[2,3] by f32[4,5]: inner sizes 3 and 4 differ");
  EXPECT_EQ(failed.shape(), Shape());
  EXPECT_EQ(failed.dim(3), 0);
  EXPECT_EQ(failed.Item<float>().status(), failed.status());
}

TEST(ErrorTest, AnErrorThatNobodySawIsReportedOnce) {
  testing::internal::CaptureStderr();
  Tanh(BadProduct() + 1);
  EXPECT_FALSE(Tanh(Zeros(-1)).ok());
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "spool: unchecked error: MatMul: cannot multiply f32[2,3] by f32[4,5]: inner sizes 3 and 4 differ\n");
}

TEST(ErrorTest, TheHandlerSeesEachErrorOnce) {
  static int calls;
  calls = 0;
  const HandlerScope counting([](const absl::Status&) { ++calls; });
  const auto loss = [](const Tensor& x) { return Sum(x + BadProduct()); };
  EXPECT_FALSE(Vmap(Grad(loss))(Ones({2, 3})).ToVector<float>().ok());
  EXPECT_EQ(calls, 1);
}

TEST(ErrorTest, TheLibraryStaysSoundWhenTheHandlerThrows) {
  AbstractContext* before = &CurrentContext();
  {
    const HandlerScope throwing([](const absl::Status& error) { throw std::runtime_error(error.ToString()); });
    EXPECT_THROW(Grad([](const Tensor& x) { return MseLoss(x, Ones(4)); })(Ones(3)), std::runtime_error);
  }
  EXPECT_EQ(&CurrentContext(), before);
  EXPECT_TRUE(FailsWith(Ones(2) + Ones(3), "Add: "));
  EXPECT_TRUE(Holds(Grad(Square)(Scalar(3.0)), {}, {6}));
}

}  // namespace
}  // namespace spool
