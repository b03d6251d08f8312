// What saving and loading do to the files and the memory around them.
#include <spool/io/file_systems/local_file_system.h>

#include <absl/cleanup/cleanup.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#ifdef __linux__
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#endif

#include "tests/expect.h"

namespace spool {
namespace {

namespace fs = std::filesystem;

class SafeSavingTest : public testing::Test {
 protected:
  SafeSavingTest() { fs::create_directories(folder); }

  // Each tensor is a shard of its own, and larger than the one before.
  static absl::Status SaveShards(const std::string& path, int value, int count = 3) {
    TensorMap tensors;
    for (int i = 0; i < count; ++i) tensors["w" + std::to_string(i)] = Full(count > 3 ? 1 : 1 << 6 * i, value);
    return SaveSafetensors(tensors, path, {.shard_bytes = 1});
  }

  static testing::AssertionResult HoldsOnly(const std::string& path, int value) {
    const absl::StatusOr<TensorMap> tensors = LoadTensors(path);
    if (!tensors.ok()) return Succeeds(tensors.status());
    for (const auto& [name, x] : *tensors) {
      if (testing::AssertionResult same = Matches(x, FullLike(x, value)); !same) return same;
    }
    return testing::AssertionSuccess();
  }

#ifdef __linux__
  static auto Limited(int resource, rlim_t value) {
    rlimit before = {};
    getrlimit(resource, &before);
    const rlimit tight = {value, before.rlim_max};
    setrlimit(resource, &tight);
    return absl::Cleanup([=] { setrlimit(resource, &before); });
  }
#endif

  int64_t CountFiles() const { return std::distance(fs::directory_iterator(folder), {}); }

  std::vector<std::string> Shards() const {
    std::vector<std::string> shards;
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (entry.path().extension() == ".safetensors") shards.push_back(entry.path().string());
    }
    return shards;
  }

  CpuContext cpu{{.threads = 1}};
  ContextScope scope{cpu};
  std::string folder = TemporaryPath(testing::UnitTest::GetInstance()->current_test_info()->name());
  std::string index = folder + "/m.safetensors.index.json";
};

TEST_F(SafeSavingTest, ASaveLeavesTheShardsOfEveryOtherIndexAlone) {
  const std::string neighbour = folder + "/m-b.safetensors.index.json";
  ASSERT_TRUE(Succeeds(SaveShards(neighbour, 9)));
  ASSERT_TRUE(Succeeds(SaveShards(index, 1)));
  fs::rename(index, folder + "/renamed");
  ASSERT_TRUE(Succeeds(SaveShards(index, 2)));
  fs::copy(index, folder + "/copy.json");
  for (const int value : {3, 4}) ASSERT_TRUE(Succeeds(SaveShards(index, value)));
  EXPECT_TRUE(HoldsOnly(neighbour, 9));
  EXPECT_TRUE(HoldsOnly(folder + "/renamed", 1));
  EXPECT_TRUE(HoldsOnly(folder + "/copy.json", 2));
  EXPECT_TRUE(HoldsOnly(index, 4));
  EXPECT_EQ(CountFiles(), 4 * 4);
}

TEST_F(SafeSavingTest, TwoWritersLeaveOneWholeSaveAndNothingElse) {
  for (const std::string& path : {index, std::string("mem://two_writers.safetensors.index.json")}) {
    for (int round = 0; round < 10; ++round) {
      std::jthread other([&] { EXPECT_TRUE(Succeeds(SaveShards(path, 1))); });
      EXPECT_TRUE(Succeeds(SaveShards(path, 2)));
      other.join();
      EXPECT_TRUE(HoldsOnly(path, 1) || HoldsOnly(path, 2));
    }
  }
  EXPECT_EQ(CountFiles(), 4);
}

#ifdef __linux__
TEST_F(SafeSavingTest, AFailedSaveLeavesNothingAndALaterOneClearsWhatAKilledOneLeft) {
  ASSERT_TRUE(Succeeds(SaveShards(index, 1)));
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    const auto limit = Limited(RLIMIT_FSIZE, 10'000);
    std::_Exit(SaveShards(index, 2).ok() ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  ASSERT_TRUE(WIFSIGNALED(status));
  EXPECT_GT(CountFiles(), 4);
  {
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const auto limit = Limited(RLIMIT_FSIZE, 10'000);
    EXPECT_TRUE(FailsWith(SaveShards(index, 3), "File too large"));
    std::signal(SIGXFSZ, handler);
  }
  EXPECT_TRUE(HoldsOnly(index, 1));
  EXPECT_EQ(CountFiles(), 4);
}
#endif

TEST_F(SafeSavingTest, ASaveClearsTheStagedFileOfOneThatDied) {
  const std::string path = folder + "/x.npy";
  std::ofstream(internal::StagingPath(path)) << "half of a file";
  ASSERT_TRUE(Succeeds(SaveNpy(Ones(2), path)));
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(SafeSavingTest, AMissingShardIsDataLoss) {
  ASSERT_TRUE(Succeeds(SaveShards(index, 1)));
  fs::remove(Shards()[1]);
  EXPECT_TRUE(absl::IsDataLoss(LoadTensors(index).status()));
  EXPECT_TRUE(FailsWith(LoadTensors(index).status(), "-of-00003.safetensors\" is missing"));
}

#ifdef __linux__
TEST_F(SafeSavingTest, MoreShardsThanDescriptorsLoad) {
  const auto limit = Limited(RLIMIT_NOFILE, 128);
  ASSERT_TRUE(Succeeds(SaveShards(index, 1, 200)));
  EXPECT_TRUE(HoldsOnly(index, 1));
  const absl::StatusOr<TensorFile> file = TensorFile::Open(index);
  ASSERT_TRUE(Succeeds(SaveShards(index, 2)));
  EXPECT_TRUE(Holds(file->Read("w0").value(), 1, {1}));
  EXPECT_TRUE(FailsWith(file->Read("w99").status(), "has changed since the index was opened"));
}

TEST_F(SafeSavingTest, NewFilesHaveTheOwnerGroupAndPermissionsOfTheOld) {
  // Only root may give a file away.
  const auto [owner, group] = geteuid() == 0 ? std::pair(1234U, 4321U) : std::pair(geteuid(), getegid());
  for (int value = 0; value < 2; ++value) {
    ASSERT_TRUE(Succeeds(SaveShards(index, value)));
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (value == 0) {
        ASSERT_EQ(chown(entry.path().c_str(), owner, group), 0);
        fs::permissions(entry, static_cast<fs::perms>(0640));
      }
      struct stat facts = {};
      stat(entry.path().c_str(), &facts);
      EXPECT_EQ(std::tuple(facts.st_uid, facts.st_gid, facts.st_mode & 0777), std::tuple(owner, group, 0640U));
    }
  }
}
#endif

TEST_F(SafeSavingTest, ASaveGoesThroughLinksThatLeadToNoFileYet) {
  fs::create_directory(folder + "/disk");
  fs::create_symlink("disk/second", folder + "/first");
  fs::create_symlink("../target.npy", folder + "/disk/second");
  ASSERT_TRUE(Succeeds(SaveNpy(Ones(2), folder + "/first")));
  EXPECT_TRUE(HoldsOnly(folder + "/target.npy", 1));
  EXPECT_TRUE(fs::is_symlink(folder + "/first"));
  fs::create_symlink("loop", folder + "/loop");
  EXPECT_TRUE(FailsWith(SaveNpy(Ones(2), folder + "/loop"), std::generic_category().message(ELOOP)));
}

TEST_F(SafeSavingTest, ALargeViewIsSavedInPiecesAndLoadedWithinTheMemoryLimit) {
  const Tensor x = Transpose(Reshape(Arange(3 * 700'000), {700'000, 3}));
  const int64_t live = cpu.memory().live_bytes;
  for (const std::string name : {"x.safetensors", "x.npy", "x.npz"}) {
    const std::string path = folder + "/" + name;
    cpu.SetMemoryLimit(live + 1000);
    ASSERT_TRUE(Succeeds(name == "x.npy"   ? SaveNpy(x, path)
                         : name == "x.npz" ? SaveNpz({{"x", x}}, path)
                                           : SaveSafetensors({{"x", x}}, path)));
    EXPECT_TRUE(absl::IsResourceExhausted(LoadTensor(path).status()));
    cpu.SetMemoryLimit(live + 3 * x.size() * 8);
    EXPECT_TRUE(Holds(All(LoadTensor(path).value() == x), {}, {1}));
  }
}

TEST_F(SafeSavingTest, ASaveHoldsTheWeightsOfOneStepWhileAnotherThreadTrains) {
  struct Many {
    std::vector<Variable> parts;
    void Visit(nn::Visitor& visit) { visit("parts", parts); }
  } model;
  while (model.parts.size() < 40) model.parts.emplace_back(Zeros(1));
  nn::Sgd sgd(model.parts, {.learning_rate = 1});
  const std::jthread trainer([&](const std::stop_token& stop) {
    const std::vector<Tensor> gradients(model.parts.size(), Ones(1));
    while (!stop.stop_requested()) sgd.Step(gradients).IgnoreError();
  });
  for (int save = 0; save < 30; ++save) {
    ASSERT_TRUE(Succeeds(nn::SaveCheckpoint({{"model", model}, {"sgd", sgd}}, "mem://training")));
    const TensorMap saved = LoadTensors("mem://training").value();
    for (const char* name : {"model.parts.0", "model.parts.39"})
      EXPECT_EQ(-Values(saved.at(name))[0], Values(saved.at("sgd.steps"))[0]);
    const TensorMap weights = nn::StateDict(model);
    EXPECT_TRUE(Matches(weights.at("parts.0"), weights.at("parts.39")));
  }
}

TEST_F(SafeSavingTest, AForeignArrayDoesNotBlockTheOthers) {
  const std::string header = R"({"scale":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]},)"
                             R"("weight":{"dtype":"F32","shape":[1,1],"data_offsets":[2,6]}})";
  const std::string path = folder + "/mixed.safetensors";
  std::ofstream(path, std::ios::binary) << static_cast<char>(header.size()) << std::string(7, '\0') << header
                                        << std::string("88\0\0\0\x40", 6);
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  ASSERT_TRUE(Succeeds(file.status()));
  EXPECT_TRUE(FailsWith(file->Read("scale").status(), "F8_E4M3"));
  EXPECT_TRUE(FailsWith(LoadTensors(path).status(), "TensorFile reads the file's other arrays"));
  const nn::Linear model(Variable(Zeros({1, 1})), {});
  EXPECT_EQ(nn::Load(model, path, {.allow_extra = true})->extra, std::vector<std::string>{"scale"});
  EXPECT_TRUE(Holds(model.weight, {1, 1}, {2}));

  std::ofstream(path, std::ios::binary) << std::string("GGUF\3\0\0\0", 8) << std::string(16, '\0');
  EXPECT_TRUE(FailsWith(LoadTensors(path).status(), "this is a GGUF file"));
}

}  // namespace
}  // namespace spool
