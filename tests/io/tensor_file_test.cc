// tests/project/inspect_test.sh reads the files that NumPy and PyTorch wrote.
#include <spool/io/file_systems/file.h>

#include <absl/strings/escaping.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/expect.h"

namespace spool {
namespace {

using internal::LittleEndian;

std::string PythonFile(const std::string& name) { return SPOOL_SOURCE_DIR "/tests/pytorch/files/" + name; }
std::string BytesAt(const std::string& path) { return ReadFile(path).value(); }

absl::StatusOr<TensorMap> FromBytes(const std::string& bytes) {
  const std::string path = TemporaryPath("made");
  std::ofstream(path, std::ios::binary) << bytes;
  return LoadTensors(path);
}

std::string Safetensors(const std::string& header, const std::string& data) {
  return LittleEndian(header.size(), 8) + header + data;
}

std::string Npy(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\1\0", 8) + LittleEndian(header.size(), 2) + header + data;
}

TensorMap OfEveryKind() {
  TensorMap tensors = {{"scalar", Scalar(2.5)}, {"empty", Zeros({0, 3})}, {"名前 \"\n", Transpose(Sample({300, 70}))}};
  for (int i = 0; i < kNumDTypes; ++i)
    tensors[std::string(ToString(static_cast<DType>(i)))] = Cast(Arange(5), static_cast<DType>(i));
  return tensors;
}

void ExpectSameTensors(const absl::StatusOr<TensorMap>& got, const TensorMap& want) {
  ASSERT_TRUE(Succeeds(got.status()));
  ASSERT_EQ(got->size(), want.size());
  for (const auto& [name, tensor] : want) EXPECT_TRUE(Matches(got->at(name), tensor)) << name;
}

TEST(TensorFileTest, EachFormatGivesBackWhatWasSaved) {
  TensorMap tensors = OfEveryKind();
  const std::string path = TemporaryPath("saved");
  ASSERT_TRUE(Succeeds(SaveSafetensors(tensors, path, {.metadata = {{"ключ", "value"}}})));
  ExpectSameTensors(LoadTensors(path), tensors);
  EXPECT_EQ(TensorFile::Open(path)->metadata(), (Metadata{{"ключ", "value"}}));
  for (const bool compress : {false, true}) {
    TensorMap widened = tensors;
    widened["bf16"] = tensors["f32"];
    ASSERT_TRUE(Succeeds(SaveNpz(tensors, path, {compress})));
    ExpectSameTensors(LoadTensors(path), widened);
  }
}

TEST(TensorFileTest, WritesTheBytesThatPythonDoes) {
  const std::string path = TemporaryPath("again");
  ASSERT_TRUE(Succeeds(SaveNpy(LoadTensor(PythonFile("plain.npy")).value(), path)));
  EXPECT_EQ(BytesAt(path), BytesAt(PythonFile("plain.npy")));
  ASSERT_TRUE(Succeeds(SaveNpz({}, path)));
  EXPECT_EQ(BytesAt(path), BytesAt(PythonFile("nothing.npz")));
}

TEST(TensorFileTest, ShardsReplaceTheOldOnesOnlyOnceTheIndexHas) {
  const std::string folder = TemporaryPath("shards");
  const std::string index = folder + "/model.safetensors.index.json";
  std::filesystem::create_directory(folder);
  for (const double value : {1.0, 2.0, 3.0}) {
    const TensorMap tensors = {{"a", Full(10, value)}, {"b", Full(5, value)}, {"c", Full(99, value)}};
    ASSERT_TRUE(Succeeds(SaveSafetensors(tensors, index, {.shard_bytes = 64})));
    ExpectSameTensors(LoadTensors(index), tensors);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 3);
  }
  EXPECT_TRUE(
      FailsWith(FromBytes(R"({"weight_map": {"a": "../made"}})").status(), "must be in the folder of the index"));
}

TEST(TensorFileTest, ReadsFortranOrderUnalignedDataAndOldHeaders) {
  EXPECT_TRUE(Matches(LoadTensor(PythonFile("fortran.npy")).value(), Reshape(Arange(24, DType::kF64), {2, 3, 4})));
  EXPECT_EQ(TensorFile::Open(PythonFile("all.safetensors"))->metadata().at("著者"), "nobody");
  ExpectSameTensors(
      FromBytes(Safetensors(
          R"({"b":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},"x":{"dtype":"I64","shape":[],"data_offsets":[1,9]}})",
          "\7" + LittleEndian(300, 8))),
      {{"b", Constant({true})}, {"x", Scalar(int64_t{300})}});
  ExpectSameTensors(FromBytes(Npy(R"({"shape":(2L,),"fortran_order":False,"descr":"u1"})", "\1\2")),
                    {{"made", Constant<uint8_t>({1, 2})}});
}

TEST(TensorFileTest, ReadsComplexArraysInEitherByteOrder) {
  for (const char* name : {"complex.npz", "complex.safetensors"})
    ExpectSameTensors(LoadTensors(PythonFile(name)), {{"z", Ones(2, DType::kC64)}});
  ExpectSameTensors(
      FromBytes(Npy(R"({"shape":(),"fortran_order":False,"descr":">c8"})", {"\x3F\x80\0\0\x40\0\0\0", 8})),
      {{"made", MakeComplex(Scalar(1.0F), Scalar(2.0F))}});
}

TEST(TensorFileTest, RefusesWithTheCauseAndWhatToDo) {
  const std::map<std::string, std::string> files = {{"zipped.pt", "a pickle, as torch.save writes"},
                                                    {"legacy.pt", "safetensors.torch.save_file"},
                                                    {"objects.npy", "an object array"},
                                                    {"structured.npy", "a structured array"},
                                                    {"strings.npy", "the dtype \"<U1\""},
                                                    {"huge.npy", "a u64 value that i64 cannot hold"}};
  for (const auto& [name, text] : files)
    EXPECT_TRUE(FailsWith(LoadTensors(PythonFile("refused/" + name)).status(), text));

  const std::string one = R"({"dtype":"U8","shape":[2],"data_offsets":[0,2]})";
  const std::map<std::string, std::string> made = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
       "Git LFS pointer, and not the file that it stands for; run `git lfs pull`"},
      {"<!DOCTYPE html><html>", "this is a web page"},
      {"plain \x1B[31m text", R"(it starts with "plain \x1b[31m text")"},
      {Safetensors(R"({"a":)" + one + R"(,"b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}})", "123"),
       R"("a" and "b" overlap)"},
      {Safetensors(R"({"a":)" + one + R"(,"a":)" + one + "}", "12"), "\"a\" is listed twice"},
      {Safetensors(R"({"a":)" + one + "}", "123"), "no tensor has the last 1 bytes"},
      {Safetensors(R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,2]}})", "12"), "F32[2] has 8 bytes"},
      {Safetensors(R"({"a":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}})", "12"), "the dtype \"F8_E4M3\""},
      {Safetensors(R"({"a":)" + std::string(1000, '['), ""), "nested too deeply"}};
  for (const auto& [bytes, text] : made) EXPECT_TRUE(FailsWith(FromBytes(bytes).status(), text));
  EXPECT_TRUE(FailsWith(LoadTensor(PythonFile("zip64.npz")).status(), "it has 2 tensors; use LoadTensors"));
  EXPECT_TRUE(FailsWith(SaveSafetensors({{"\xFF", Ones(1)}}, TemporaryPath("bad")), "is not UTF-8"));
  EXPECT_TRUE(FailsWith(SaveNpz({{"w", Ones(2) + Ones(3)}}, TemporaryPath("bad")), "\"w\": Add:"));
}

// If any of these were allocated, the error would be that memory had run out.
TEST(TensorFileTest, TakesNoMemoryOnAHeadersWord) {
  const std::string petabyte = std::to_string(int64_t{1} << 50);
  EXPECT_TRUE(FailsWith(
      FromBytes(Npy("{'descr':'u1','fortran_order':False,'shape':(" + petabyte + ",)}", "1")).status(), "cut off"));
  EXPECT_TRUE(FailsWith(
      FromBytes(
          Safetensors(R"({"a":{"dtype":"U8","shape":[)" + petabyte + R"(],"data_offsets":[0,)" + petabyte + "]}}", "1"))
          .status(),
      "cut off"));
  EXPECT_TRUE(FailsWith(FromBytes(LittleEndian(int64_t{1} << 39, 8) + "{}").status(), "the limit is"));
}

TEST(TensorFileTest, EveryCutIsRefusedAndNoChangedByteCrashes) {
  std::mt19937 random(0);
  for (const char* name : {"fortran.npy", "zip64.npz", "one.safetensors"}) {
    const std::string whole = BytesAt(PythonFile(name));
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_TRUE(absl::IsDataLoss(FromBytes(whole.substr(0, size)).status())) << name << " " << size;
      std::string changed = whole;
      changed[size] = static_cast<char>(changed[size] ^ (1 + random() % 255));
      const absl::StatusOr<TensorMap> loaded = FromBytes(changed);
      // A zip archive has checksums.
      if (loaded.ok() && loaded->contains("a")) {
        EXPECT_TRUE(Matches(loaded->at("a"), Reshape(Arange(24, DType::kF64), {2, 3, 4})));
      }
    }
  }
}

// TensorBoard's own writer gave these bytes for the same tag, step and value, apart from the time and its checksum.
TEST(MetricsLogTest, WritesTensorBoardsRecords) {
  const MetricsLog log = MetricsLog::Open(TemporaryPath("runs/first")).value();
  EXPECT_NE(MetricsLog::Open(TemporaryPath("runs/first"))->path(), log.path());
  const size_t start = BytesAt(log.path()).size();
  ASSERT_TRUE(Succeeds(log.Add("loss", 300, 2.5)));
  const std::string record = BytesAt(log.path()).substr(start);
  EXPECT_EQ(absl::BytesToHexString(record.substr(0, 13)), "1b000000000000001a0d9e1309");
  EXPECT_EQ(absl::BytesToHexString(record.substr(21, record.size() - 25)), "10ac022a0d0a0b0a046c6f73731500002040");
  EXPECT_TRUE(FailsWith(MetricsLog::Open(log.path()).status(), "MetricsLog"));
}

}  // namespace
}  // namespace spool
