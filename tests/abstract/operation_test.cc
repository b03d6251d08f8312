#include "tests/expect.h"

namespace spool {
namespace {

// A decorator of a user's own.
class Logger final : public DecoratorContext {
 public:
  static constexpr Kind kKind{"Logger", &DecoratorContext::kKind};
  static bool classof(const AbstractContext* context) { return context->kind().Is(kKind); }

  explicit Logger(AbstractContext* parent) : DecoratorContext(kKind, parent) {}
  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

  std::string log;

 private:
  struct Operation final : DecoratorOperation {
    explicit Operation(Logger* logger) : DecoratorOperation(DecoratorOperation::kKind, logger) {}
    absl::Status Execute(absl::Span<Tensor> outputs) override {
      cast<Logger>(&context())->log += def().name + ToString(attrs());
      return ExecuteInParent(outputs);
    }
  };
};

FunctionPtr SumAndProduct(const std::string& name) {
  return MakeFunction(name, 2, 2, [](absl::Span<const Tensor> in, absl::Span<Tensor> out) {
    out[0] = in[0] + in[1];
    out[1] = in[0] * in[1];
  });
}

std::array<Tensor, 2> CallByName(std::string_view name, const Tensor& a, const Tensor& b) {
  std::array<Tensor, 2> results;
  const OperationPtr op = CurrentContext().CreateOperation();
  EXPECT_TRUE(Succeeds(op->Reset(name)));
  op->AddInputList({a, b});
  EXPECT_TRUE(Succeeds(op->Execute(absl::MakeSpan(results))));
  return results;
}

TEST(CastingTest, FollowsTheKindsOfBuiltInAndUserClasses) {
  Logger logger(&DefaultContext());
  const AbstractContext* context = &logger;
  EXPECT_TRUE(isa<DecoratorContext>(context));
  EXPECT_EQ(dyn_cast<Logger>(context), &logger);
  EXPECT_EQ(dyn_cast<TapeContext>(context), nullptr);
  EXPECT_TRUE(isa<DeviceContext>(logger.FindDevice("cpu")));
  EXPECT_FALSE(isa<Logger>(static_cast<AbstractContext*>(nullptr)));
}

TEST(ContextTest, ScopesNestAndDecoratorsForwardAttributesWhole) {
  Logger logger(&CurrentContext());
  const Tensor x = F64({1, 2, 3, 4, 5, 6}, {2, 3});
  {
    const ContextScope scope(logger);
    EXPECT_TRUE(Holds(Sum(x, -1, {.keep_dims = true}), {2, 1}, {6, 15}));
  }
  EXPECT_EQ(&CurrentContext(), &DefaultContext());
  EXPECT_EQ(logger.log, "Sum{axes=[1], keep_dims=true}");
}

TEST(OperationTest, RunsByNameAndCanBeUsedAgain) {
  const OperationPtr op = CurrentContext().CreateOperation();
  Tensor result;
  ASSERT_TRUE(Succeeds(op->Reset("Concat")));
  op->AddInputList(std::vector<Tensor>(7, F64({1, 2})));
  op->SetAttr(attr::kAxis, 5);
  ASSERT_TRUE(Succeeds(op->SetAttr("axis", int64_t{0})));
  EXPECT_EQ(op->attr(attr::kAxis), 0);
  EXPECT_EQ(op->attrs().size(), 1U);
  ASSERT_TRUE(Succeeds(op->Execute({&result, 1})));

  op->Reset(ops::kNeg);
  op->AddInput(Slice(result, 0, -3, 14));
  ASSERT_TRUE(Succeeds(op->Execute({&result, 1})));
  EXPECT_TRUE(Holds(result, 3, {-2, -1, -2}));
}

TEST(OperationTest, RefusesAnIncompleteOrMisshapenCall) {
  const OperationPtr op = CurrentContext().CreateOperation();
  Tensor results[2];
  EXPECT_TRUE(FailsWith(op->Execute({results, 1}), "call Reset first"));
  EXPECT_TRUE(FailsWith(op->Reset("Frobnicate"), "no op or function named \"Frobnicate\""));
  op->Reset(ops::kPermute);
  EXPECT_TRUE(FailsWith(op->Execute({results, 1}), "Permute: cannot take 0 inputs"));
  op->AddInput(Ones({2, 3}));
  EXPECT_TRUE(FailsWith(op->Execute(results), "has 1 results, but got room for 2"));
  EXPECT_TRUE(FailsWith(op->Execute({results, 1}), "\"order\" is not set"));
  EXPECT_TRUE(FailsWith(op->SetAttr("order", 1.5), "takes another type"));
  EXPECT_TRUE(FailsWith(op->SetAttr("colour", true), "no attribute \"colour\""));
  op->SetAttr(attr::kOrder, {0, 7});
  EXPECT_TRUE(FailsWith(op->Execute({results, 1}), "does not name each axis"));
}

// The op holds the only reference to its input, which a decorator hands to its parent.
Tensor TransposeAtTheThirdTry() {
  const OperationPtr op = CurrentContext().CreateOperation();
  Tensor result;
  op->Reset(ops::kPermute);
  op->AddInput(F64({1, 2, 3, 4}, {2, 2}));
  EXPECT_TRUE(FailsWith(op->Execute({&result, 1}), "\"order\" is not set"));
  op->SetAttr(attr::kOrder, {0, 7});
  EXPECT_TRUE(FailsWith(op->Execute({&result, 1}), "does not name each axis"));
  op->SetAttr(attr::kOrder, {1, 0});
  EXPECT_TRUE(Succeeds(op->Execute({&result, 1})));
  return result;
}

TEST(OperationTest, OneThatWasRefusedKeepsItsInputsUnderEveryTransform) {
  const auto scaled = [](const Tensor& x) { return x * TransposeAtTheThirdTry(); };
  const auto total = [&](const Tensor& x) { return Sum(scaled(x)); };
  const Tensor ones = F64({1, 1, 1, 1}, {2, 2});
  EXPECT_TRUE(Holds(Grad(total)(ones), {2, 2}, {1, 3, 2, 4}));
  EXPECT_TRUE(Holds(Jvp(scaled, ones, ones).tangent, {2, 2}, {1, 3, 2, 4}));
  EXPECT_TRUE(Holds(Vmap(total)(F64({1, 2})), 2, {10, 20}));
  ProfilingContext profile(&CurrentContext());
  const ContextScope scope(profile);
  EXPECT_TRUE(Holds(Vmap(Grad(total))(F64({1, 2})), 2, {10, 10}));
}

TEST(FunctionTest, RegistersThroughADecoratorAndRunsByName) {
  CpuContext cpu;
  Logger logger(&cpu);
  const ContextScope scope(logger);
  ASSERT_TRUE(Succeeds(logger.RegisterFunction(SumAndProduct("both"))));
  EXPECT_TRUE(FailsWith(cpu.RegisterFunction(SumAndProduct("both")), "already a function named \"both\""));
  EXPECT_TRUE(FailsWith(cpu.RegisterFunction(SumAndProduct("Add")), "the name of an op"));
  EXPECT_TRUE(FailsWith(cpu.RegisterFunction(nullptr), "null"));

  EXPECT_TRUE(Holds(CallByName("both", Scalar(2.0), Scalar(5.0))[0], {}, {7}));
  const auto product = [](const Tensor& x) { return CallByName("both", x, x + 1)[1]; };
  EXPECT_TRUE(Holds(Vmap(Grad(product))(F64({1, 2})), 2, {3, 5}));
  EXPECT_TRUE(Holds(Jvp(product, Scalar(3.0), Scalar(2.0)).tangent, {}, {14}));

  ASSERT_TRUE(Succeeds(logger.RemoveFunction("both")));
  EXPECT_TRUE(FailsWith(logger.RemoveFunction("both"), "no function named"));
  EXPECT_FALSE(logger.CreateOperation()->Reset("both").ok());
}

TEST(FunctionTest, RefusesTheWrongNumberOfInputs) {
  Tensor results[2];
  SumAndProduct("both")->Call({Ones(1)}, results);
  EXPECT_TRUE(FailsWith(results[1], "both: takes 2 inputs"));
}

TEST(OpListTest, IdsAreThePositionsInTheList) {
  for (int id = 0; id < ops::kNumBuiltInOps; ++id) EXPECT_EQ(ops::All()[id]->id, id) << ops::All()[id]->name;
}

}  // namespace
}  // namespace spool
