#include <zlib.h>

#include <fstream>
#include <iterator>

#include "tests/expect.h"

namespace spool {
namespace {

std::string Bytes(std::initializer_list<int> values) { return {values.begin(), values.end()}; }

std::string Gzipped(const std::string& contents) {
  const std::string path = TemporaryPath("packing.gz");
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, contents.data(), contents.size());
  gzclose(file);
  std::ifstream packed(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(packed), {}};
}

Tensor Loaded(const std::string& contents) {
  const std::string path = TemporaryPath("data.idx");
  std::ofstream(path, std::ios::binary) << contents;
  const absl::StatusOr<Tensor> loaded = LoadIdx(path);
  return loaded.ok() ? *loaded : ErrorTensor(loaded.status());
}

const std::string kMatrix = Bytes({0, 0, 0x08, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 255});

TEST(IdxTest, ReadsPlainAndGzippedFiles) {
  const Tensor want = Constant<uint8_t>({1, 2, 3, 4, 5, 255}, {2, 3});
  EXPECT_TRUE(Matches(Loaded(kMatrix), want));
  EXPECT_TRUE(Matches(Loaded(Gzipped(kMatrix)), want));
  EXPECT_TRUE(Matches(Loaded(Gzipped(kMatrix.substr(0, 7)) + Gzipped(kMatrix.substr(7))), want));
}

TEST(IdxTest, ReadsEveryElementTypeAsBigEndian) {
  EXPECT_TRUE(Matches(Loaded(Bytes({0, 0, 0x09, 0, 0xFE})), Scalar<int8_t>(-2)));
  EXPECT_TRUE(
      Matches(Loaded(Bytes({0, 0, 0x0B, 1, 0, 0, 0, 2, 0xFF, 0x00, 0x01, 0x02})), Constant<int32_t>({-256, 258})));
  EXPECT_TRUE(Matches(Loaded(Bytes({0, 0, 0x0C, 0, 0, 1, 0, 0})), Scalar(65536)));
  EXPECT_TRUE(Matches(Loaded(Bytes({0, 0, 0x0D, 0, 0x3F, 0xC0, 0, 0})), Scalar(1.5F)));
  EXPECT_TRUE(Matches(Loaded(Bytes({0, 0, 0x0E, 0, 0xC0, 0x04, 0, 0, 0, 0, 0, 0})), Scalar(-2.5)));
  EXPECT_TRUE(Matches(Loaded(Bytes({0, 0, 0x0D, 1, 0, 0, 0, 0})), Zeros(0)));
}

TEST(IdxTest, RefusesAFileCutOffAtAnyByte) {
  for (const std::string& whole : {kMatrix, Gzipped(kMatrix)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_TRUE(FailsWith(Loaded(whole.substr(0, size)), "cut off")) << size;
    }
  }
}

TEST(IdxTest, NamesTheFileAndWhatIsWrongWithIt) {
  EXPECT_TRUE(FailsWith(LoadIdx(TemporaryPath("ab\nsent")).status(), "ab\\nsent\": No such file or directory"));
  EXPECT_TRUE(FailsWith(LoadIdx(TemporaryPath("")).status(), "Is a directory"));
  EXPECT_TRUE(FailsWith(Loaded("<html>"), "data.idx\": this is not an IDX file: it starts with \"<htm\""));
  EXPECT_TRUE(FailsWith(Loaded(kMatrix + "x"), "goes on after the data"));
  std::string damaged = Gzipped(kMatrix);
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_TRUE(FailsWith(Loaded(damaged), "gzip stream is damaged"));
}

TEST(IdxTest, TakesNoMemoryOnTheHeadersWord) {
  const std::string huge = Bytes({0, 0xFF, 0xFF, 0xFF});
  EXPECT_TRUE(FailsWith(Loaded(Bytes({0, 0, 0x0E, 2}) + huge + huge + "x"), "cut off: it has 1 of the"));
  EXPECT_TRUE(FailsWith(Loaded(Bytes({0, 0, 0x08, 3}) + huge + huge + huge), "too many elements"));
  EXPECT_TRUE(FailsWith(Loaded(Bytes({0, 0, 0x08, 40}) + std::string(160, 0)), "at most 16 axes"));
}

}  // namespace
}  // namespace spool
