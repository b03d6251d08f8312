#include "tests/gradients/op_table.h"

#include <algorithm>
#include <set>

#include "tests/expect.h"

namespace spool {
namespace {

constexpr double kRounding = 1e-12;

// Replaces each op that has a decomposition by it.
class Decomposing final : public DecoratorContext {
 public:
  explicit Decomposing(AbstractContext* parent) : DecoratorContext(kKind, parent) {}
  OperationPtr CreateOperation() override { return OperationPtr(new Operation(this)); }

 private:
  struct Operation final : DecoratorOperation {
    explicit Operation(Decomposing* context) : DecoratorOperation(kKind, context) {}
    absl::Status Execute(absl::Span<Tensor> outputs) override {
      return def().decomposition != nullptr ? Decompose(outputs) : ExecuteInParent(outputs);
    }
  };
};

template <class F>
std::vector<ProfileEvent> OpsOf(const F& f) {
  ProfilingContext profile(&CurrentContext());
  const ContextScope scope(profile);
  f();
  return profile.events();
}

Tensors Floating(Tensors tensors) {
  std::erase_if(tensors, [](const Tensor& tensor) { return !IsFloating(tensor.dtype()); });
  return tensors;
}

Tensors Directions(const Tensors& like) {
  Tensors directions;
  for (const Tensor& tensor : like) {
    directions.push_back(Sample(tensor.shape(), 7 + static_cast<int>(directions.size())));
  }
  return directions;
}

using Function = std::function<Tensor(const Tensors&)>;

// `f` as a function of its floating inputs alone.
Function OfFloating(const Function& f, const Tensors& inputs) {
  return [=](const Tensors& varied) {
    Tensors all = inputs;
    auto next = varied.begin();
    for (Tensor& input : all) input = IsFloating(input.dtype()) ? *next++ : input;
    return f(all);
  };
}

// The value, its forward derivative, the gradients, and their forward derivatives.
Tensors Derivatives(const Function& f, const Tensors& inputs) {
  const Function g = OfFloating(f, inputs);
  const Tensors x = Floating(inputs);
  const auto gradient = Grad([&](const Tensors& at) { return Sum(Sin(g(at) + 1)); });
  const auto [value, tangent] = Jvp(g, x, Directions(x));
  Tensors results = {value, tangent};
  for (const Tensors& more : {gradient(x), Jvp(gradient, x, Directions(x)).tangent}) {
    results.insert(results.end(), more.begin(), more.end());
  }
  return results;
}

// Integers are only reordered, so that they stay in range.
Tensor Example(const Tensor& input, int64_t number) {
  if (IsFloating(input.dtype())) return input * (1 + 0.1 * static_cast<double>(number));
  return Take(input, Where(Arange(input.dim(0)) == 0, number % input.dim(0), Arange(input.dim(0))));
}

// The inputs whose bit is set in `batched` differ between the examples.
struct Batch {
  Batch(const Tensors& inputs, int batched, int64_t size) : examples(size, inputs), mapped(inputs.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if ((batched >> i & 1) == 0) continue;
      Tensors column;
      for (int64_t number = 0; number < size; ++number) {
        column.push_back(examples[number][i] = Example(inputs[i], number));
      }
      mapped[i] = Stack(column, -1);
    }
  }

  template <class F>
  auto Map(const F& f) const {
    const auto of_one = [&](const std::vector<std::optional<Tensor>>& example) {
      Tensors all = examples[0];
      for (size_t i = 0; i < all.size(); ++i) all[i] = example[i].value_or(all[i]);
      return f(all);
    };
    return Vmap(of_one, {.in_axes = -1, .same_draws = true})(mapped);
  }

  std::vector<Tensors> examples;
  std::vector<std::optional<Tensor>> mapped;
};

class OpTableTest : public testing::TestWithParam<size_t> {
 protected:
  const Function& f = OpTable()[GetParam()].f;
  const Tensors& inputs = OpTable()[GetParam()].inputs;
};

INSTANTIATE_TEST_SUITE_P(, OpTableTest, testing::Range<size_t>(0, OpTable().size()),
                         [](const auto& test) { return OpTable()[test.param].op->name + std::to_string(test.param); });

TEST(OpTableCoverageTest, EveryOpHasAnEntryThatRunsIt) {
  std::set<const OpDef*> covered;
  for (const OpEntry& entry : OpTable()) {
    const std::vector<ProfileEvent> events = OpsOf([&] { return entry.f(entry.inputs); });
    // The profiler looks inside a call, and so does not list it.
    EXPECT_TRUE(entry.op == &ops::kCall || std::ranges::count(events, entry.op->name, &ProfileEvent::op) > 0)
        << entry.op->name;
    covered.insert(entry.op);
  }
  for (const OpDef* op : ops::All()) EXPECT_TRUE(covered.contains(op)) << op->name << " has no entry in op_table.cc";
}

TEST_P(OpTableTest, MatchesFiniteDifferencesToThirdOrder) {
  EXPECT_TRUE(Succeeds(CheckGradients(f, inputs, {.order = 3})));
}

TEST_P(OpTableTest, ForwardAndReverseModeGiveOneJacobian) {
  const Function g = OfFloating(f, inputs);
  EXPECT_TRUE(AllMatch(Jacobian(g, {.mode = JacobianMode::kForward})(Floating(inputs)), Jacobian(g)(Floating(inputs)),
                       kRounding));
}

TEST_P(OpTableTest, BatchedMatchesALoop) {
  for (int batched = 1; batched < 1 << inputs.size(); ++batched) {
    const Batch batch(inputs, batched, 3);
    const Tensors got = batch.Map([&](const Tensors& x) { return Derivatives(f, x); });
    for (int64_t number = 0; number < 3; ++number) {
      Tensors selected;
      for (const Tensor& result : got) selected.push_back(Select(result, 0, number));
      EXPECT_TRUE(AllMatch(selected, Derivatives(f, batch.examples[number]), kRounding)) << "inputs " << batched;
    }
  }
}

TEST_P(OpTableTest, BatchingRunsNoLoop) {
  for (int batched = 1; batched < 1 << inputs.size(); ++batched) {
    const Batch few(inputs, batched, 2);
    const Batch many(inputs, batched, 7);
    EXPECT_EQ(OpsOf([&] { many.Map(f); }).size(), OpsOf([&] { few.Map(f); }).size()) << "inputs " << batched;
  }
}

TEST_P(OpTableTest, StridedMatchesDense) {
  Tensors strided;
  for (const Tensor& input : inputs) strided.push_back(Scattered(input));
  EXPECT_TRUE(AllMatch(Derivatives(f, strided), Derivatives(f, inputs), kRounding));
}

TEST_P(OpTableTest, CompiledMatchesEager) {
  const auto compiled = Compile([&](const Tensors& x) { return Derivatives(f, x); });
  for (int64_t number = 0; number < 2; ++number) {
    Tensors x;
    for (const Tensor& input : inputs) x.push_back(Example(input, number));
    EXPECT_TRUE(AllMatch(compiled(x), Derivatives(f, x), kRounding));
  }
}

TEST_P(OpTableTest, CompiledMatchesFiniteDifferencesToThirdOrder) {
  const Function g = OfFloating(f, inputs);
  const auto second = [&](const Tensors& x) { return Derivatives(g, x); };
  // The checker takes the difference quotients outside any transform, so they come from the compiled graph.
  EXPECT_TRUE(Succeeds(CheckGradients(Compile(second), Floating(inputs))));
}

TEST_P(OpTableTest, FusedMatchesDecomposed) {
  const auto decomposed = [&](const Tensors& x) {
    Decomposing context(&CurrentContext());
    const ContextScope scope(context);
    return f(x);
  };
  EXPECT_TRUE(AllMatch(Derivatives(decomposed, inputs), Derivatives(f, inputs), kRounding));
}

}  // namespace
}  // namespace spool
