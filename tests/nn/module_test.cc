#include <algorithm>

#include "tests/expect.h"

namespace spool {
namespace {

struct Tied {
  Tensor operator()(const Tensor& x) const { return last(Tanh(stack[0](x))); }
  void Visit(nn::Visitor& visit) {
    visit("stack", stack);
    visit("absent", absent);
    visit("last", last);
  }

  std::vector<nn::Sequential> stack;
  std::optional<nn::Linear> absent;
  nn::Linear last;
};

TEST(ModuleTest, NamesParametersByPathAndListsSharedOnesOnce) {
  Generator rng(0);
  const nn::Linear shared(3, 3, rng, {.bias = false});
  const Tied model{{{nn::Linear(2, 3, rng), Relu, shared}}, {}, shared};
  std::vector<std::string> names;
  for (const auto& [name, variable] : nn::NamedParameters(model)) names.push_back(name + ToString(variable.shape()));
  EXPECT_EQ(names, (std::vector<std::string>{"stack.0.0.weight[3,2]", "stack.0.0.bias[3]", "stack.0.2.weight[3,3]"}));
  EXPECT_TRUE(nn::Parameters(Tied(model))[2].SharesCellWith(shared.weight));
}

TEST(BasicLayersTest, WeightsStartWithinOneOverTheRootOfTheFanIn) {
  Generator rng(0);
  const nn::Conv2d conv(8, 200, {2, 2}, rng, {.groups = 2});
  EXPECT_EQ(conv.weight.shape(), (Shape{200, 4, 2, 2}));
  EXPECT_TRUE(Holds(Stack({Min(conv.weight), Max(conv.weight), Max(conv.bias)}), 3, {-0.25, 0.25, 0.25}, 0.01));
}

TEST(BasicLayersTest, SequentialAppliesItsLayersInOrder) {
  Generator rng(0);
  const nn::Conv2d conv(1, 2, 3, rng, {.stride = 2, .padding = 1, .dtype = DType::kF64});
  const nn::Linear dense(8, 3, rng, {.dtype = DType::kF64});
  const nn::Sequential net({conv, Tanh, nn::AvgPool({.kernel_size = 2}), nn::Flatten(), dense});
  const Tensor x = Sample({5, 1, 8, 8});
  const Tensor pooled = AvgPool(Tanh(Conv(x, conv.weight, conv.bias, {.stride = 2, .padding = 1})), {.kernel_size = 2});
  EXPECT_TRUE(Matches(net(x), MatMul(Reshape(pooled, {5, 8}), Transpose(dense.weight)) + dense.bias, 1e-14));
}

TEST(BasicLayersTest, DropoutActsOnlyInTrainingMode) {
  Generator rng(0);
  const nn::Sequential net({nn::Sequential({Abs, nn::Dropout(1, rng)})});
  EXPECT_TRUE(Holds(net(Ones(2)), 2, {0, 0}));
  nn::SetTraining(net, false);
  EXPECT_TRUE(Holds(net(Ones(2)), 2, {1, 1}));
}

TEST(BasicLayersTest, ALayerWithBadSizesReturnsTheError) {
  Generator rng(0);
  EXPECT_TRUE(FailsWith(nn::Linear(-1, 2, rng)(Ones(1)), "nn::Linear: the shape [2,-1] has a negative size"));
  EXPECT_TRUE(FailsWith(nn::Conv2d(3, 4, 3, rng, {.groups = 2})(Ones(1)), "do not both divide into 2 groups"));
  EXPECT_TRUE(FailsWith(nn::Conv2d(3, 4, 0, rng)(Ones(1)), "nn::Conv: the kernel size [0,0] must be between 1"));
}

TEST(CallWithTest, DifferentiatesThroughAnInnerStepAsMetaLearningDoes) {
  Generator rng(0);
  const nn::Sequential net(
      {nn::Linear(2, 3, rng, {.dtype = DType::kF64}), Tanh, nn::Linear(3, 1, rng, {.dtype = DType::kF64})});
  const std::vector<Tensor> start = nn::ParameterValues(net);
  const auto loss = [&](const std::vector<Tensor>& values, int task) {
    return MseLoss(nn::CallWith(net, values, Sample({4, 2}, task)), Sample({4, 1}, task));
  };
  const auto adapted_loss = [&](std::vector<Tensor> values) {
    const std::vector<Tensor> gradients = Grad(loss)(values, 0);
    for (size_t i = 0; i < values.size(); ++i) values[i] -= 0.5 * gradients[i];
    return loss(values, 1);
  };
  EXPECT_TRUE(Succeeds(CheckGradients(adapted_loss, start)));
  EXPECT_TRUE(AllMatch(nn::ParameterValues(net), start));
}

TEST(CallWithTest, RunsAnEnsembleUnderVmap) {
  Generator rng(0);
  const nn::Linear layer(2, 1, rng, {.dtype = DType::kF64});
  const auto member = [&](const std::vector<Tensor>& values) { return nn::CallWith(layer, values, F64({1, 10})); };
  EXPECT_TRUE(
      Holds(Vmap(member)(std::vector{F64({1, 2, 3, 4}, {2, 1, 2}), F64({100, 200}, {2, 1})}), {2, 1}, {121, 243}));
}

TEST(CallWithTest, RefusesValuesThatDoNotFitAndAssignments) {
  Generator rng(0);
  const nn::Linear layer(2, 1, rng);
  EXPECT_TRUE(FailsWith(nn::CallWith(layer, {Ones({1, 2})}, Ones(2)), "nn::CallWith: got 1 tensors for 2 variables"));
  EXPECT_TRUE(FailsWith(nn::CallWith(layer, {Ones({1, 2}), Ones(4)}, Ones(2)),
                        "tensor 1 is f32[4], but its variable is f32[1]"));
  WithValues({layer.bias}, {Ones(1)}, [&] {
    EXPECT_TRUE(FailsWith(layer.bias.Assign(Zeros(1)), "while a tensor stands in for it"));
    return Tensor();
  });
}

TEST(BatchesTest, AShuffledPassKeepsRowsTogetherAndVisitsEachOnce) {
  Generator rng(0);
  std::vector<Tensor> seen;
  for (const auto& [x, y] : nn::Batches({Arange(10), Unsqueeze(Arange(10), 1) * 2}, {.size = 4, .shuffle = &rng})) {
    EXPECT_TRUE(Matches(Flatten(y), x * 2));
    seen.push_back(x);
  }
  ASSERT_EQ(seen.size(), 3U);
  EXPECT_EQ(seen[2].size(), 2);
  const Tensor order = Concat(seen);
  EXPECT_FALSE(Matches(order, Arange(10)));
  EXPECT_TRUE(Matches(Take(order, ArgSort(order)), Arange(10)));
}

TEST(BatchesTest, CanKeepTheOrderAndDropTheLastBatch) {
  const nn::Batches batches({Arange(10)}, {.size = 4, .drop_last = true});
  EXPECT_EQ(batches.size(), 2);
  EXPECT_TRUE(Holds(batches[1][0], 4, {4, 5, 6, 7}));
  EXPECT_TRUE(FailsWith(batches[2][0], "no batch 2 among 2"));
}

TEST(BatchesTest, BadArgumentsGiveOneBatchWithTheError) {
  const nn::Batches uneven({Arange(3), Arange(4)}, {.size = 2});
  EXPECT_EQ(uneven.size(), 1);
  EXPECT_TRUE(FailsWith(uneven[0][1], "i64[3] and i64[4] have different numbers of examples"));
  EXPECT_TRUE(FailsWith(nn::Batches({Arange(3)}, {.size = 0})[0][0], "the batch size must be positive"));
}

}  // namespace
}  // namespace spool
