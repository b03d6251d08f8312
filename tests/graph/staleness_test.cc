// A compiled function never answers from a trace that it can tell is out of date.
#include "tests/expect.h"

namespace spool {
namespace {

TEST(StalenessTest, FollowsACapturedTensorThatIsReplaced) {
  std::vector<Tensor> factors = {F64({1, 2})};
  int traces = 0;
  const auto direct = Compile([&](const Tensor& x) { return ++traces > 0 ? x * Exp(Log(factors[0])) : x; });
  const auto in_a_branch = Compile([&](const Tensor& x) {
    return Cond(
        Sum(x) > 0, [&] { return x * factors[0]; }, [&] { return x; });
  });
  const auto read = Compile([&](const Tensor& x) { return x * Constant<double>(Values(factors[0])); });
  for (int round = 1; round <= 3; ++round) {
    for (int call = 0; call < 2; ++call) {
      for (const Tensor& y : {direct(F64({1, 1})), in_a_branch(F64({1, 1})), read(F64({1, 1}))})
        EXPECT_TRUE(Matches(y, factors[0], 1e-15));
    }
    EXPECT_EQ(traces, round);
    EXPECT_EQ(direct.cached_traces(), 1);
    factors = {factors[0] + 1};
  }
}

TEST(StalenessTest, FollowsATensorThatIsChangedByItsOwnOperatorOrIsAView) {
  const Tensor table = Sample({3, 2});
  Tensor row = Select(table, 0, 0);
  Tensor offset = Zeros(2, DType::kF64);
  const auto f = Compile([&] { return row + offset; });
  for (int i = 1; i < 3; ++i) {
    EXPECT_TRUE(Matches(f(), row + offset));
    row = Select(table, 0, i);
    EXPECT_TRUE(Matches(f(), row + offset));
    offset += 1;
  }
}

TEST(StalenessTest, FollowsAReplacedModelEvenIfItsOptimizerStillHoldsTheOldOne) {
  nn::Linear net(Variable(Ones({1, 1})), {});
  const nn::Sgd sgd(nn::Parameters(net));
  int traces = 0;
  const auto f = Compile([&](const Tensor& x) { return ++traces > 0 ? net(x) : x; });
  EXPECT_TRUE(Holds(f(Ones(1)), 1, {1}));
  ASSERT_TRUE(Succeeds(net.weight.Assign(Full({1, 1}, 2))));
  EXPECT_TRUE(Holds(f(Ones(1)), 1, {2}));
  EXPECT_EQ(traces, 1);
  net = nn::Linear(Variable(Full({1, 1}, 3)), {});
  EXPECT_TRUE(Holds(f(Ones(1)), 1, {3}));
}

TEST(StalenessTest, OtherFunctionsThatCaptureTheSameThingsCauseNoTrace) {
  const Tensor factor = Sample(3);
  const Variable offset(Sample(3));
  int traces = 0;
  const auto body = [&] { return factor * 2 + offset; };
  auto other = std::make_optional(Compile(body));
  EXPECT_TRUE((*other)().ok());
  const auto f = Compile([&] { return ++traces > 0 ? body() : Tensor(); });
  EXPECT_TRUE(f().ok());
  other.reset();
  EXPECT_TRUE(Matches(f(), body()));
  EXPECT_EQ(traces, 1);
}

struct Padded {
  Tensor x;
  int listed;
  int unlisted;
  auto Fields() { return std::tie(x, listed); }
};

class Private {
 public:
  explicit Private(double factor) : factor_(factor) {}
  auto Fields() { return std::tie(x_); }
  Tensor Value() const { return x_ * factor_; }

 private:
  Tensor x_ = Ones({});
  double factor_;
};

struct Whole {
  bool first;
  Tensor x;
  int last;
  auto Fields() { return std::tie(x, first, last); }
};

TEST(StalenessTest, RunsUncompiledIfAnArgumentHasAMemberOutsideItsFields) {
  testing::internal::CaptureStderr();
  const auto padded = Compile([](const std::vector<Padded>& p) { return p[0].x * p[0].unlisted; });
  const auto hidden = Compile([](const Private& p) { return p.Value(); });
  const auto whole = Compile([](const Whole& w) { return w.x * w.last; });
  for (const int factor : {2, 3}) {
    for (const Tensor& y : {padded(std::vector{Padded{Ones({}), 0, factor}}), hidden(Private(factor)),
                            whole(Whole{true, Ones({}), factor})}) {
      EXPECT_TRUE(Holds(y, {}, {1.0 * factor}));
    }
  }
  const std::string notices = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(notices, '\n'), 2);
  EXPECT_NE(notices.find("Fields() leaves out"), std::string::npos);
  EXPECT_EQ(whole.cached_traces(), 2);
}

TEST(StalenessTest, RefusesToTraceAStreamAndFollowsItsEpoch) {
  Generator rng(0);
  nn::BatchStream stream({Arange(2)}, rng, {.size = 2});
  EXPECT_TRUE(FailsWith(Compile([&] { return stream.Next()[0]; })(), "Next cannot be traced"));
  const auto epoch = Compile([&] { return Scalar(stream.epoch()); });
  EXPECT_TRUE(Holds(epoch(), {}, {0}));
  stream.Next();
  EXPECT_TRUE(Holds(epoch(), {}, {1}));
}

TEST(StalenessTest, SaysOnceWhatKeepsChanging) {
  const auto notices = [](const auto& call) {
    testing::internal::CaptureStderr();
    for (int i = 0; i < 40; ++i) EXPECT_TRUE(call(i).ok());
    return testing::internal::GetCapturedStderr();
  };
  const auto scaled = Compile([](const Tensor& x, int factor) { return x * factor; });
  EXPECT_EQ(notices([&](int i) { return scaled(Ones(2), i % 3); }), "");
  const std::string of_argument = notices([&](int i) { return scaled(Ones(2), i); });
  EXPECT_NE(of_argument.find("its argument 2"), std::string::npos);
  EXPECT_EQ(std::ranges::count(of_argument, '\n'), 1);

  Tensor captured;
  const auto doubled = Compile([&] { return captured * 2; });
  const std::string of_capture = notices([&](int i) {
    captured = Scalar(i);
    return doubled();
  });
  EXPECT_NE(of_capture.find("keeps being replaced"), std::string::npos);
}

}  // namespace
}  // namespace spool
