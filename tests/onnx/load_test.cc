// LoadOnnx against what tests/pytorch/record_onnx.py recorded from PyTorch and ONNX Runtime.
#include <filesystem>

#include "tests/expect.h"

namespace spool {
namespace {

std::string Fixture(const std::string& name) { return SPOOL_SOURCE_DIR "/tests/pytorch/onnx/" + name; }

TensorMap RecordedFor(const std::string& model, const std::string& prefix) {
  TensorMap found;
  for (const auto& [name, tensor] : LoadTensors(Fixture(model + ".npz")).value_or(TensorMap())) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

class ExportedModelTest : public testing::TestWithParam<std::string> {
 protected:
  const OnnxModel model_ = LoadOnnx(Fixture(GetParam() + ".onnx")).value();
  const Tensor x_ = RecordedFor(GetParam(), "in.").at("x");
  const Tensor y_ = RecordedFor(GetParam(), "out.").at("y");
};

TEST_P(ExportedModelTest, RunsAtOtherBatchSizesUnderEveryTransform) {
  const auto f = [&](const Tensor& x) { return model_(x); };
  EXPECT_TRUE(Matches(f(x_), y_, 1e-5));
  EXPECT_TRUE(Matches(f(Slice(x_, 0, 0, 1)), Slice(y_, 0, 0, 1), 1e-5));
  EXPECT_TRUE(Matches(Compile(f)(x_), y_, 1e-5));
  EXPECT_TRUE(Matches(Vmap(f)(Unsqueeze(x_, 1)), Unsqueeze(y_, 1), 1e-5));
  const auto slope = Grad([&](const Tensor& x) { return Sum(Sin(f(x))); });
  EXPECT_TRUE(Matches(slope(x_), RecordedFor(GetParam(), "gradient.").at("x"), 1e-4));
  EXPECT_TRUE(Matches(Compile(slope)(x_), RecordedFor(GetParam(), "gradient.").at("x"), 1e-4));
}

TEST_P(ExportedModelTest, TrainsAllButWhatIsFrozen) {
  const std::vector<Variable> parameters = nn::Parameters(model_);
  const Tensor frozen = parameters[0];
  parameters[0].SetFrozen(true);
  nn::Adam adam(parameters, {.learning_rate = 1e-2});
  const auto step = Compile([&](const Tensor& x) { return adam.Minimize([&] { return Mean(Square(model_(x))); }); });
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(Succeeds(step(x_).status()));
  EXPECT_LT(Values(step(x_))[0], Values(Mean(Square(y_)))[0] / 4);
  EXPECT_TRUE(Matches(parameters[0], frozen));
}

TEST_P(ExportedModelTest, GoesOutAgainWithAFreeBatch) {
  const auto f = [&](const TensorMap& inputs) { return model_(inputs); };
  ASSERT_TRUE(Succeeds(SaveOnnx(f, {{"x", Slice(x_, 0, 0, 1)}}, "mem://again.onnx").status()));
  EXPECT_TRUE(Matches(LoadOnnx("mem://again.onnx").value()(x_), y_, 1e-5));
}

INSTANTIATE_TEST_SUITE_P(, ExportedModelTest, testing::Values("mobile", "unet", "transformer", "recurrent"));

TEST(LoadOnnxTest, GivesWhatOnnxRuntimeDoesForEachFamilyOfOperators) {
  const absl::StatusOr<OnnxModel> model = LoadOnnx(Fixture("operators.onnx"));
  ASSERT_TRUE(Succeeds(model.status()));
  const TensorMap got = (*model)(RecordedFor("operators", "in."));
  const TensorMap want = RecordedFor("operators", "out.");
  ASSERT_EQ(got.size(), want.size());
  for (const auto& [name, tensor] : want) EXPECT_TRUE(Matches(got.at(name), tensor, 1e-5)) << name;
}

TEST(LoadOnnxTest, TracesBranchesLoopsAndFunctions) {
  const OnnxModel model = LoadOnnx(Fixture("control.onnx")).value();
  const auto compiled = Compile([&](const Tensor& x) { return model(x); });
  const Tensor x = RecordedFor("control", "in.").at("x");
  for (const auto& [input, name] : {std::pair(x, "y"), {-x, "negated"}}) {
    EXPECT_TRUE(Matches(model(input), RecordedFor("control", "out.").at(name), 1e-5));
    EXPECT_TRUE(Matches(compiled(input), RecordedFor("control", "out.").at(name), 1e-5));
  }
  EXPECT_EQ(compiled.cached_traces(), 1);
}

TEST(LoadOnnxTest, NamesWhatIsWrong) {
  EXPECT_TRUE(FailsWith(LoadOnnx(Fixture("lacking.onnx")).status(), "lacks StringNormalizer, example.Mine"));
  EXPECT_TRUE(FailsWith(LoadOnnx(Fixture("mobile.onnx"), {.outputs = {"absent"}}).status(), "\"absent\""));
  const OnnxModel model = LoadOnnx(Fixture("mobile.onnx")).value();
  EXPECT_TRUE(FailsWith(model(Ones({1, 2, 8, 8})), "must be f32[?,3,8,8]"));
  EXPECT_TRUE(FailsWith(model({{"z", Ones(1)}}).at("y"), "has no input \"z\", but takes \"x\""));
  const std::string whole = ReadFile(Fixture("mobile.onnx")).value();
  for (size_t size = 0; size < whole.size(); size += 97) {
    ASSERT_TRUE(Succeeds(WriteFile("mem://cut.onnx", whole.substr(0, size))));
    EXPECT_FALSE(LoadOnnx("mem://cut.onnx").ok()) << size;
  }
}

TEST(LoadOnnxTest, ReadsExternalDataOnlyWithinTheFolder) {
  namespace fs = std::filesystem;
  const fs::path folder = TemporaryPath("external") + "/model";
  fs::create_directories(folder);
  const std::string model = (folder / "m.onnx").string();
  const auto load_from = [&](const std::string& location) {
    std::string bytes = ReadFile(Fixture("external.onnx")).value();
    EXPECT_TRUE(Succeeds(WriteFile(model, bytes.replace(bytes.find("weights.bin"), 11, location))));
    return LoadOnnx(model);
  };
  const float weights[] = {0, 2, 3};
  const std::string bytes(reinterpret_cast<const char*>(weights), sizeof(weights));
  for (const fs::path& path : {folder / "weights.bin", folder / "../abcd.bin"})
    ASSERT_TRUE(Succeeds(WriteFile(path.string(), bytes)));
#ifdef _WIN32
  const std::vector<const char*> outside = {"../abcd.bin", "/a/abcd.bin", "..\\abcd.bin", "C:/abcd.bin", "C:weigh.bin"};
#else
  fs::create_symlink("../abcd.bin", folder / "outward.bin");
  const std::vector<const char*> outside = {"../abcd.bin", "/a/abcd.bin", "outward.bin"};
#endif
  EXPECT_TRUE(Holds(load_from("weights.bin").value()(Ones(2)), 2, {2, 3}));
  for (const char* location : outside)
    EXPECT_TRUE(FailsWith(load_from(location).status(), "not within the model's folder")) << location;
  EXPECT_TRUE(FailsWith(load_from("missing.bin").status(), "missing.bin"));
  fs::resize_file(folder / "weights.bin", 8);
  EXPECT_TRUE(FailsWith(load_from("weights.bin").status(), "is cut off"));
}

}  // namespace
}  // namespace spool
