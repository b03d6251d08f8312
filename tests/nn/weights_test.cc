#include "tests/expect.h"

namespace spool {
namespace {

struct TiedModel {
  explicit TiedModel(Generator rng) : embed(5, 3, rng), norm(3), head(embed.weight, {}) {}

  void Visit(nn::Visitor& visit) {
    visit("embed", embed);
    visit("norm", norm);
    visit("head", head);
  }

  nn::Embedding embed;
  nn::BatchNorm norm;
  nn::Linear head;
};

class WeightsTest : public testing::Test {
 protected:
  TiedModel model{Generator(1)};
  const Tensor original = model.embed.weight;
  TensorMap other = nn::StateDict(TiedModel(Generator(2)));
};

TEST_F(WeightsTest, ComeBackFromAFileOfEitherFormat) {
  for (const char* name : {"weights.safetensors", "weights.npz"}) {
    const TiedModel fresh(Generator(3));
    ASSERT_TRUE(Succeeds(nn::Save(model, TemporaryPath(name))));
    ASSERT_TRUE(Succeeds(nn::Load(fresh, TemporaryPath(name)).status()));
    EXPECT_TRUE(Matches(fresh.head.weight, original));
  }
}

TEST_F(WeightsTest, EveryFaultIsReportedAtOnceAndNothingChanges) {
  other.erase("norm.bias");
  other.erase("norm.running_var");
  other["stray"] = Ones(1);
  other["norm.weight"] = Ones({3, 1});
  other["norm.num_batches_tracked"] = Scalar(1.5);
  const std::string path = TemporaryPath("faulty.safetensors");
  ASSERT_TRUE(Succeeds(SaveSafetensors(other, path)));
  EXPECT_EQ(nn::Load(model, path).status().message(),
            "Load \"" + path +
                R"(": "norm.weight" is f32[3,1], but the model has f32[3]; )"
                R"("norm.num_batches_tracked" is f64[], but the model has i64[]; )"
                R"(missing: "norm.bias", "norm.running_var"; not in the model: "stray")");
  EXPECT_TRUE(Matches(model.embed.weight, original));
}

TEST_F(WeightsTest, RenamesConvertsAndLoadsInPart) {
  const TensorMap file = {
      {"module.head.weight", Full({5, 3}, 2, DType::kBF16)}, {"module.old", Ones(1)}, {"skip", Ones(1)}};
  const auto rename = [](const std::string& name) { return name.starts_with("module.") ? name.substr(7) : ""; };
  const nn::LoadReport report =
      nn::LoadStateDict(model, file, {rename, /*allow_missing=*/true, /*allow_extra=*/true}).value();
  EXPECT_TRUE(Matches(model.embed.weight, Full({5, 3}, 2)));
  EXPECT_EQ(report.missing.size(), 5);
  EXPECT_EQ(report.extra, std::vector<std::string>{"module.old"});
  EXPECT_TRUE(FailsWith(nn::LoadStateDict(model, file, {[](const std::string&) { return "x"; }}).status(),
                        "are both renamed to \"x\""));
}

TEST_F(WeightsTest, TheTwoNamesOfATiedWeightMustAgree) {
  other["head.weight"] += 1;
  EXPECT_TRUE(FailsWith(nn::LoadStateDict(model, other).status(), R"("embed.weight" and "head.weight" differ)"));
  EXPECT_TRUE(Matches(model.embed.weight, original));
}

TEST_F(WeightsTest, ACloneKeepsTiesAndModesAndSharesNothing) {
  nn::SetTraining(model, false);
  nn::SetFrozen(model.embed, true);
  const TiedModel clone = nn::Clone(model, {.dtype = DType::kF64});
  nn::SetTraining(model, true);
  nn::SetFrozen(model, false);
  ASSERT_TRUE(Succeeds(nn::LoadStateDict(model, other).status()));
  EXPECT_TRUE(Matches(clone.head.weight, Cast(original, DType::kF64)));
  EXPECT_FALSE(clone.norm.training.Get());
  EXPECT_EQ(nn::Summary(clone), R"(embed.weight              f64[5,3]  frozen
norm.weight               f64[3]
norm.bias                 f64[3]
norm.running_mean         f64[3]    buffer
norm.running_var          f64[3]    buffer
norm.num_batches_tracked  i64[]     buffer
head.weight               f64[5,3]  tied to embed.weight
21 parameters, of which 6 are trained; 224 bytes
)");
  EXPECT_TRUE(FailsWith(nn::Clone(model.head, {.device = "nowhere"})(Ones(3)), "there is no device \"nowhere:0\""));
}

}  // namespace
}  // namespace spool
