// Updates, and when they happen in place. These tests run on every device.
#include <atomic>
#include <set>
#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

Tensor Int(int64_t value) { return Scalar(value); }
Tensor Ints(std::initializer_list<int64_t> values) { return Constant<int64_t>(values); }

TEST(UpdateTest, ADynamicSliceMustLieWithinItsAxis) {
  const Tensor x = F64({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_TRUE(Holds(DynamicSlice(x, -1, Scalar(1), 2), {2, 2}, {2, 3, 5, 6}));
  EXPECT_TRUE(Holds(DynamicSlice(x, 0, Int(2), 0), {0, 3}, {}));
  EXPECT_TRUE(Holds(DynamicUpdateSlice(x, 1, Int(1), F64({8, 9}, {1, 2})), {2, 3}, {1, 8, 9, 4, 8, 9}));
  EXPECT_TRUE(FailsWith(DynamicSlice(x, 1, Int(2), 2), "DynamicSlice: index 3 is out of range for axis 1"));
  EXPECT_TRUE(FailsWith(DynamicSlice(x, 1, Int(-1), 1), "DynamicSlice: index -1 is out of range"));
  EXPECT_TRUE(FailsWith(DynamicSlice(x, 1, Scalar(0.0), 1), "the start must be one integer"));
  EXPECT_TRUE(FailsWith(DynamicUpdateSlice(x, 0, Int(0), Ones({1, 3})),
                        "the dtypes of f64[2,3] and the update f32[1,3] differ"));
}

TEST(UpdateTest, ASliceIsWrittenAtAnyStepsAndInAnyDType) {
  for (const DType dtype : {DType::kI8, DType::kF16, DType::kF64}) {
    const Tensor x = Cast(Reshape(Arange(12), {3, 4}), dtype);
    EXPECT_TRUE(Holds(UpdateSlice(x, {{0, 3, 2}, {1, 3}}, Cast(Ints({-1, -2}), dtype)), {3, 4},
                      {0, -1, -2, 3, 4, 5, 6, 7, 8, -1, -2, 11}));
    EXPECT_TRUE(Holds(UpdateSlice(Transpose(x), {{2, 4}, {0, 3, 2}}, Full({}, 0, dtype)), {4, 3},
                      {0, 4, 8, 1, 5, 9, 0, 6, 0, 0, 7, 0}));
    EXPECT_TRUE(Matches(UpdateSlice(x, {{1, 1}}, Full({}, 9, dtype)), x));
  }
}

TEST(UpdateTest, OnlyATensorThatWasGivenUpIsWrittenInPlace) {
  Tensor x = Sample(100) + 0;
  const void* const address = Address(x);
  x = UpdateSlice(std::move(x), {{0, 1}}, Scalar(7.0));
  x = Scatter(std::move(x), Ints({1}), F64({8}), 0);
  x = ScatterAdd(std::move(x), Ints({1, 1}), F64({1, 2}), 0);
  x = DynamicUpdateSlice(std::move(x), 0, Int(2), F64({9}));
  EXPECT_EQ(Address(x), address);

  const Tensor view = Slice(x, 0, 0, 3);
  x = UpdateSlice(std::move(x), {{0, 3}}, Scalar(0.0));
  EXPECT_TRUE(Holds(view, 3, {7, 11, 9}));
  EXPECT_TRUE(Holds(Slice(x, 0, 0, 3), 3, {0, 0, 0}));
}

TEST(UpdateTest, AttentionIgnoresWhatLiesPastTheKeyLength) {
  const Tensor query = Sample({2, 4, 3, 5}, 1);
  const Tensor key = Sample({2, 2, 7, 5}, 2);
  const Tensor lengths = Ints({6, 4});
  const Tensor cache = Where(Reshape(Arange(7), {7, 1}) < Reshape(lengths, {2, 1, 1, 1}), key, kNan);
  for (const bool causal : {false, true}) {
    const auto attend = [&](const Tensor& q, const Tensor& k, const Tensor& length) {
      return Attention(q, k, k, {.causal = causal, .align_last = causal, .key_length = length});
    };
    const auto [got, pullback] = Vjp([&](const Tensor& q) { return attend(q, cache, lengths); }, query);
    for (const int64_t batch : {0, 1}) {
      const Tensor counted = Slice(Select(key, 0, batch), 1, 0, batch == 0 ? 6 : 4);
      const auto [want, of_want] =
          Vjp([&](const Tensor& q) { return attend(q, counted, {}); }, Select(query, 0, batch));
      EXPECT_TRUE(AllMatch({Select(got, 0, batch), Select(pullback(query), 0, batch)},
                           {want, of_want(Select(query, 0, batch))}, 1e-13));
    }
  }
  EXPECT_TRUE(Matches(Attention(query, cache, cache, {.key_length = Int(0)}), ZerosLike(query)));
  EXPECT_TRUE(FailsWith(Attention(query, key, key, {.key_length = Int(8)}),
                        "Attention: key_length is 8, but must be from 0 to 7"));
}

TEST(UpdateTest, ATensorBoundDrawsWhatANumberWould) {
  Generator rng(3);
  Generator twin(3);
  const auto draw = Compile([&](const Tensor& high) { return RandomInteger(9, -2, high, rng); });
  for (const int64_t high : {5, 1000, -1}) EXPECT_TRUE(Matches(draw(Int(high)), RandomInteger(9, -2, high, twin)));
  EXPECT_TRUE(FailsWith(draw(Int(-2)), "RandomInteger: high is -2, but must be at least -1"));
  EXPECT_TRUE(Matches(rng.state(), twin.state()));
}

// Runs each test eagerly, and compiled.
class AssignTest : public testing::TestWithParam<bool> {
 protected:
  template <class F>
  static auto Maybe(const F& f) {
    return [f, compiled = Compile(f), compile = GetParam()](const auto&... args) {
      return compile ? compiled(args...) : f(args...);
    };
  }

  const Variable table{Reshape(Arange(4000, DType::kF64), {2000, 2})};
};
INSTANTIATE_TEST_SUITE_P(, AssignTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Eager"; });

TEST_P(AssignTest, WritesInPlaceUnlessAnEarlierReadIsHeld) {
  const auto write = Maybe([&](const Tensor& at, const Tensor& row) {
    AssignSlice(table, 0, at, row).IgnoreError();
    AssignRows(table, Ints({-1, 5}), 2 * row).IgnoreError();
    return Sum(Slice(table, 0, 0, 6));
  });
  const void* const address = Address(table);
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(Holds(write(Int(0), F64({-1, -2}, {1, 2})), {}, {-3 + 44 - 6}));
  EXPECT_EQ(Address(table), address);

  const Tensor before = table;
  EXPECT_TRUE(write(Int(1), F64({0, 0}, {1, 2})).ok());
  EXPECT_TRUE(Holds(Take(before, Ints({0, 1, 5, 1999})), {4, 2}, {-1, -2, 2, 3, -2, -4, -2, -4}));
  EXPECT_TRUE(Holds(Take(table, Ints({0, 1, 5, 1999})), {4, 2}, {-1, -2, 0, 0, 0, 0, 0, 0}));
}

TEST_P(AssignTest, AReadBeforeTheWriteKeepsItsElements) {
  const auto exchange = Maybe([&](const Tensor& row) {
    const Tensor old = Sin(Slice(table, 0, 0, 1)) * 0 + Slice(table, 0, 0, 1);
    const Tensor view = Slice(table, 0, 1, 2);
    AssignRows(table, Ints({0, 1}), row).IgnoreError();
    return Concat({old + Slice(table, 0, 0, 1), view});
  });
  EXPECT_TRUE(Holds(exchange(F64({10, 20})), {2, 2}, {10, 21, 2, 3}));
  EXPECT_TRUE(Holds(exchange(F64({100, 200})), {2, 2}, {110, 220, 10, 20}));
}

TEST_P(AssignTest, AWriteThatFailsChangesNothing) {
  const auto write = Maybe([&](const Tensor& rows) { return AssignRows(table, rows, F64({-1, -2})); });
  for (int call = 0; call < 4; ++call) {
    EXPECT_TRUE(FailsWith(write(Ints({3, 2000, 4})), "AssignRows: index 2000 is out of range"));
  }
  EXPECT_TRUE(FailsWith(AssignSlice(table, 0, Int(1999), Ones({2, 2}, DType::kF64)), "AssignSlice: index 2000"));
  EXPECT_TRUE(FailsWith(AssignSlice(table, 0, Int(0), Ones({2, 3}, DType::kF64)), "AssignSlice: "));
  EXPECT_TRUE(FailsWith(AssignSlice(Variable(), 0, Int(0), Ones(1)), "AssignSlice: "));
  EXPECT_TRUE(Matches(Flatten(table), Arange(4000, DType::kF64)));
}

TEST(CompiledAssignTest, ALaterFailureTakesBackTheWritesInALoop) {
  const Variable table(Arange(100'000, DType::kF64));
  const auto f = Compile([&](const Tensor& places, const Tensor& probe) {
    const auto step = [&](const Tensor& carry, const Tensor& at) {
      AssignSlice(table, 0, at, -DynamicSlice(table, 0, at + 1, 1)).IgnoreError();
      return std::pair(carry, at);
    };
    Scan(step, probe, places);
    return Take(table, probe);
  });
  const void* const address = Address(table);
  EXPECT_TRUE(FailsWith(f(Ints({2, 1, 2}), Int(100'000)), "Take: index 100000"));
  EXPECT_TRUE(FailsWith(f(Ints({2, 1, -7}), Int(0)), "index -6"));
  EXPECT_TRUE(Matches(table, Arange(100'000, DType::kF64)));
  EXPECT_TRUE(Holds(f(Ints({2, 1, 2}), Int(1)), {}, {3}));
  EXPECT_EQ(Address(table), address);
}

TEST(SharedStateTest, AReaderNeverSeesAWriteThatIsTakenBack) {
  const Variable pair(Zeros({5000}, DType::kI64) + 0);
  const auto write = Compile([&](const Tensor& value, const Tensor& probe) {
    AssignSlice(pair, 0, Int(0), value).IgnoreError();
    AssignSlice(pair, 0, Int(1), value).IgnoreError();
    return Take(pair, probe);
  });
  std::atomic<bool> done = false;
  const std::jthread reader([&, device = pair.device()] {
    const DeviceScope there(device);
    while (!done) {
      const std::vector<double> seen = Values(Slice(pair, 0, 0, 2));
      EXPECT_TRUE(seen[0] == seen[1] && seen[0] >= 0);
    }
  });
  for (int64_t i = 1; i < 100; ++i) EXPECT_EQ(write(Ints({i % 2 == 0 ? i : -i}), Int(i % 2 * 5000)).ok(), i % 2 == 0);
  done = true;
}

TEST(SharedStateTest, EveryWayOfDrawingTakesItsOwnKey) {
  Generator rng(0);
  const auto draw = [&] { return RandomInteger({}, 0, INT64_MAX >> 11, rng); };
  const auto compiled = Compile(draw);
  const FunctionPtr function = MakeFunction("draw", TraceGraph(draw).value()).value();
  const auto called = [&] {
    Tensor drawn;
    function->Call({}, {&drawn, 1});
    return drawn;
  };
  const auto interpreted = [&] { return WithMixedPrecision(DType::kF16, called); };
  const std::function<Tensor()> ways[] = {draw, compiled, called, interpreted};
  std::vector<double> drawn[std::size(ways)];
  {
    std::vector<std::jthread> threads;
    for (size_t way = 0; way < std::size(ways); ++way) {
      threads.emplace_back([&, way] {
        const DeviceScope there(rng.state().device());
        for (int i = 0; i < 300; ++i) drawn[way].push_back(Values(ways[way]())[0]);
      });
    }
  }
  std::set<double> distinct;
  for (const std::vector<double>& list : drawn) distinct.insert(list.begin(), list.end());
  EXPECT_EQ(distinct.size(), 1200U);
}

}  // namespace
}  // namespace spool
