#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

#include "tests/expect.h"

namespace spool {
namespace {

class NanCheckTest : public testing::Test {
 private:
  NanCheckContext checking_{&CurrentContext()};
  ContextScope scope_{checking_};
};

TEST_F(NanCheckTest, StopsAtTheFirstOpAndNamesItsInputs) {
  const Tensor x = F64({1, -1, 2, 3}, {2, 2});
  EXPECT_EQ(Sum(Exp(Log(x))).status().message(), "Log: Log(f64[2,2]) gave NaN");
  EXPECT_EQ(LayerNorm(Ones(3), {}, {}, {.eps = 0}).status().message(),
            "LayerNorm: Normalize(f32[3], f32[3], f32[3]) gave NaN");
  EXPECT_TRUE(FailsWith(F64({kNan}) + 1, "Add(f64[1] with NaN, f64[]) gave NaN"));
  EXPECT_TRUE(FailsWith(Vmap(Log)(x), "gave NaN"));
}

TEST_F(NanCheckTest, CoversTheBackwardPassAndKeepsTheWeights) {
  const Variable w(F64({0, 4}));
  nn::Sgd sgd({w});
  EXPECT_EQ(sgd.Minimize([&] { return Sum(Sqrt(w)); }).status().message(),
            "derivative of Sqrt: Div(f64[], f64[2]) gave inf");
  EXPECT_TRUE(Holds(w, 2, {0, 4}));
}

TEST_F(NanCheckTest, LetsMasksPass) {
  const Tensor x = Sample({1, 1, 3, 2});
  EXPECT_TRUE(Grad([](const Tensor& q) { return Sum(Attention(q, q, q, {.causal = true})); })(x).ok());
}

TEST(NanCheckOptionsTest, CanAllowInfinities) {
  NanCheckContext checking(&CurrentContext(), {.allow_inf = true});
  const ContextScope scope(checking);
  EXPECT_TRUE(Holds(Log(Zeros(1)), 1, {-kInf}));
}

TEST(ProfilerTest, TabulatesForwardAndBackwardOps) {
  ProfilingContext profile(&CurrentContext());
  const Tensor x = Sample({10, 10});
  {
    const ContextScope scope(profile);
    EXPECT_TRUE(Grad([](const Tensor& a) { return Sum(MatMul(a, a)); })(x).ok());
  }
  std::vector<std::string> origins;
  for (const ProfileEvent& event : profile.events()) {
    if (event.op == "MatMul") origins.push_back(event.origin);
  }
  EXPECT_EQ(origins, (std::vector<std::string>{"MatMul", "derivative of MatMul", "derivative of MatMul"}));

  std::istringstream row(ToString(profile).substr(ToString(profile).find("MatMul")));
  std::string op, calls, time, share, bytes;
  row >> op >> calls >> time >> share >> bytes;
  EXPECT_EQ(calls, "3");
  EXPECT_EQ(bytes, "2400");
  profile.Clear();
  EXPECT_TRUE(profile.events().empty());
}

TEST(ProfilerTest, WritesAChromeTraceInWhichNamesStayText) {
  static constexpr OpDef kAwkward{
      .name = "a\"b\\c\n\xff",
      .shape_rule = SameAsInputShape,
      .decomposition = [](const AbstractOperation& op, absl::Span<Tensor> out) { out[0] = -op.input(0); }};
  ProfilingContext profile(&CurrentContext());
  const ContextScope scope(profile);
  ASSERT_TRUE(OpCall(kAwkward, F64({1, 2})).Run().ok());
  const std::string path = TemporaryPath("trace.json");
  ASSERT_TRUE(Succeeds(profile.WriteChromeTrace(path)));

  const nlohmann::json event = nlohmann::json::parse(std::ifstream(path)).at("traceEvents").at(0);
  EXPECT_EQ(event.at("name"), "a\"b\\c\n\uFFFD");
  EXPECT_EQ(event.at("ph"), "X");
  EXPECT_EQ(event.at("args").at("bytes"), 16);
  EXPECT_TRUE(event.at("ts").is_number() && event.at("dur").is_number());
  EXPECT_TRUE(
      FailsWith(profile.WriteChromeTrace(TemporaryPath("no/trace.json")), "trace.json\": No such file or directory"));
}

}  // namespace
}  // namespace spool
