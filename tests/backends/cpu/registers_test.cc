// Small graphs on the register machine, against the same ops run eagerly.
#include <spool/backends/cpu/registers/register_loop.h>
#include <spool/ir/scalar/scalar_builder.h>

#include <random>

#include "tests/expect.h"
#include "tests/gradients/op_table.h"

namespace spool {
namespace {

bool RunsOnRegisters(Graph graph) {
  internal::MoveToRegisters(graph);
  return std::ranges::any_of(graph.nodes,
                             [](const GraphNode& node) { return node.op->name == std::string("RegisterLoop"); });
}

TEST(RegistersTest, RunsEachOpThatItTakesInAScan) {
  int taken = 0;
  for (const OpEntry& entry : OpTable()) {
    SCOPED_TRACE(entry.op->name);
    Tensors sequences;
    for (const Tensor& input : entry.inputs) sequences.push_back(Stack({input, input}));
    const auto f = [&](const Tensors& all) {
      return Scan([&](const Tensor& none, const Tensors& inputs) { return std::pair(none, entry.f(inputs)); },
                  Scalar(0.0), all)
          .second;
    };
    if (!RunsOnRegisters(TraceGraph(f, sequences).value())) continue;
    ++taken;
    EXPECT_TRUE(Matches(Compile(f)(sequences), f(sequences), 1e-12));
  }
  EXPECT_GT(taken, 90);
}

TEST(RegistersTest, GivesTheBitsOfEagerArithmetic) {
  const std::vector<double> special = {0.5, -3, 1e-30, 3e30, kInf, -kInf, kNan, 0, 1, -1, 0.1};
  std::mt19937 random(7);
  for (int trial = 0; trial < 300; ++trial) {
    const DType dtype = trial % 2 == 0 ? DType::kF32 : DType::kF64;
    const auto seed = random();
    const auto f = [&](Tensors values) {
      std::mt19937 choices(seed);
      const auto any = [&] { return values[choices() % values.size()]; };
      while (values.size() < 24) {
        const Tensor a = any();
        const Tensor b = any();
        const double number = special[choices() % special.size()];
        switch (choices() % 12) {
          case 0: values.push_back(a + b); break;
          case 1: values.push_back(a - b); break;
          case 2: values.push_back(a * b); break;
          case 3: values.push_back(a / (Abs(b) + 1e-30)); break;
          case 4: values.push_back(-a); break;
          case 5: values.push_back(ChainProduct(a, b)); break;
          case 6: values.push_back(ChainProduct(a, number)); break;
          case 7: values.push_back(number * a); break;
          case 8: values.push_back(Where(a < b, any(), number)); break;
          case 9: values.push_back(Maximum(a, b) + Cast(IsNan(a), dtype)); break;
          case 10: values.push_back(Tanh(Tanh(a)) * Exp(b)); break;
          default: values.push_back(Cast(Cast(a, DType::kF64) * 0.1, dtype));
        }
      }
      return Tensors(values.end() - 6, values.end());
    };
    Tensors inputs;
    for (int i = 0; i < 4; ++i) inputs.push_back(Full(1, special[random() % special.size()], dtype));
    ASSERT_TRUE(RunsOnRegisters(TraceGraph(f, inputs).value()));
    ASSERT_TRUE(AllMatch(Compile(f)(inputs), f(inputs))) << trial;
  }
}

TEST(RegistersTest, SwapsWhatAScanCarries) {
  const auto f = [](const Tensor& a, const Tensor& b, const Tensor& gain) {
    const auto step = [&](const std::pair<Tensor, Tensor>& carry, const Tensor& i) {
      return std::pair(std::pair(carry.second, carry.first), Tensors{carry.first * gain + i, carry.first > 0});
    };
    const auto [last, outputs] = Scan(step, std::pair(a, b), Arange(3), {.reverse = true});
    return Tensors{last.first, last.second, outputs[0], outputs[1]};
  };
  const Tensor a = Constant({1.0F, -2.0F});
  const Tensor b = Constant({-3.0F, 4.0F});
  ASSERT_TRUE(RunsOnRegisters(TraceGraph(f, a, b, a).value()));
  EXPECT_TRUE(AllMatch(Compile(f)(a, b, a), f(a, b, a)));
}

TEST(RegistersTest, LeavesLargeTensorsAndOpsThatCanFailToTheKernels) {
  const auto f = [](const Tensor& x) { return Sin(x) * x + 1; };
  EXPECT_TRUE(RunsOnRegisters(TraceGraph(f, Sample(2)).value()));
  EXPECT_FALSE(RunsOnRegisters(TraceGraph(f, Sample(100)).value()));
  const auto indexed = Compile([&](const Tensor& x, const Tensor& i) { return f(Take(x, i)); });
  EXPECT_TRUE(FailsWith(indexed(Sample(2), Scalar<int64_t>(2)), "index 2 is out of range"));
  EXPECT_TRUE(FailsWith(Compile([&](const Tensor& x) { return f(Take(x, Scalar<int64_t>(2))); })(Sample(2)),
                        "index 2 is out of range"));
}

TEST(ScalarBuilderTest, DropsZerosAndOnesAndMergesEqualTerms) {
  using enum ops::PrimitiveId;
  internal::ScalarBuilder builder(2);
  const auto apply = [&](int op, int a, int b = 0) {
    return builder.Apply(static_cast<internal::ScalarOp>(op), DType::kF64, a, b);
  };
  const int x = internal::ScalarGraph::Input(0);
  const int y = internal::ScalarGraph::Input(1);
  const int one = apply(kCosId, builder.Constant(0));
  EXPECT_EQ(apply(kAddId, apply(kChainProductId, y, internal::kScalarZero), apply(kMulId, one, x)), x);
  EXPECT_EQ(apply(kMulId, apply(kNegId, x), apply(kNegId, y)), apply(kMulId, y, x));
  EXPECT_EQ(apply(kAddId, apply(kMulId, y, builder.Constant(-1)), x), apply(kSubId, x, y));
  // A zero, the two inputs and their product.
  EXPECT_EQ(builder.Finish({apply(kMulId, x, y)}).size(), 4);
}

}  // namespace
}  // namespace spool
