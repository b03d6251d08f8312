// Every platform writes the very bytes of the stored files, and opens those. So each opens what the others write.
#include <filesystem>

#include "tests/expect.h"

namespace spool {
namespace {

const std::string kStoredFiles = SPOOL_SOURCE_DIR "/tests/platforms/files/";

// All its numbers are exact, so no instruction set rounds them otherwise.
struct ExactRun {
  Tensor Step(const Tensor& x) {
    return sgd.Minimize([&] {
      return Sum(Cast(layer(x), DType::kF64)) + Sum(Cast(narrow, DType::kF64)) + 0 * RandomInteger({}, 0, 9, rng);
    });
  }
  nn::RunState State() { return {{"layer", layer}, {"narrow", narrow}, {"größe", counts}, {"sgd", sgd}, {"rng", rng}}; }

  Generator rng{7};
  nn::Linear layer{Variable(Constant<float>({1, 2, 3, 4, 5, 6}, {2, 3})), Variable(Zeros(2))};
  Variable narrow{Ones(2, DType::kBF16)};
  Variable counts{Constant<int64_t>({-1, int64_t{1} << 40})};
  nn::Sgd sgd{{layer.weight, layer.bias, narrow}, {.learning_rate = 0.25, .momentum = 0.5}};
};

TEST(PortableFilesTest, ACheckpointIsTheSameEverywhere) {
  const std::string path = TemporaryPath("portable.safetensors");
  ExactRun run;
  ASSERT_TRUE(Succeeds(run.Step(Ones(3)).status()));
  ASSERT_TRUE(Succeeds(nn::SaveCheckpoint(run.State(), path)));
  EXPECT_EQ(ReadFile(path).value(), ReadFile(kStoredFiles + "version2.safetensors").value_or("missing"));

  ExactRun resumed;
  ASSERT_TRUE(Succeeds(nn::LoadCheckpoint(resumed.State(), kStoredFiles + "version2.safetensors")));
  EXPECT_TRUE(Holds(resumed.Step(Ones(3)), {}, {20.5}));
  EXPECT_TRUE(Holds(resumed.layer.bias, {2}, {-0.625, -0.625}));
}

TEST(PortableFilesTest, AGraphIsTheSameEverywhere) {
  const std::string path = TemporaryPath("portable.graph");
  const Variable total(Constant<int64_t>({int64_t{1} << 40}));
  const auto f = [&](const Tensor& x) {
    const Tensor sum = Sum(Cond(Sum(x) > 0, Square, Neg, x));
    const Tensor before = total;
    total.Assign(before + Cast(sum, DType::kI64)).IgnoreError();
    return total.Read();
  };
  ASSERT_TRUE(Succeeds(SaveGraph(TraceGraph(f, Ones(2)).value(), path)));
  EXPECT_EQ(ReadFile(path).value(), ReadFile(kStoredFiles + "version2.graph").value_or("missing"));

  const absl::StatusOr<Graph> graph = LoadGraph(kStoredFiles + "version2.graph");
  ASSERT_TRUE(Succeeds(graph.status()));
  Tensor result;
  MakeFunction("stored", *graph).value()->Call({Constant<float>({2, 3})}, {&result, 1});
  EXPECT_TRUE(Holds(result, {1}, {0x1p40 + 13}));
}

TEST(PortableFilesTest, APathIsUtf8) {
  const std::string folder = TemporaryPath("Übung 模型 🙂");
  FileSystem& files = *FindFileSystem(folder).value();
  ASSERT_TRUE(Succeeds(files.MakeDirectory(folder)));
  for (const int value : {1, 2}) ASSERT_TRUE(Succeeds(SaveNpy(Full(2, value), JoinPath(folder, "вес.npy"))));
  EXPECT_EQ(files.List(folder).value(), std::vector<std::string>{"вес.npy"});
  EXPECT_TRUE(Holds(LoadTensor(JoinPath(folder, "вес.npy")).value(), {2}, {2, 2}));
  const std::u8string same(folder.begin(), folder.end());
  EXPECT_TRUE(std::filesystem::exists(std::filesystem::path(same) / u8"вес.npy"));
}

TEST(PortableFilesTest, ATensorMustBeCountableInTheSizesOfThePlatform) {
  const Tensor huge = Zeros({1 << 16, 1 << 16}, DType::kU8);
  EXPECT_TRUE(sizeof(size_t) == 8 ? Succeeds(huge.status()) : FailsWith(huge, "has too many elements"));
}

}  // namespace
}  // namespace spool
