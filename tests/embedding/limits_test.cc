// Input past a stated limit is refused, with little memory. Names from files stay text.
#include <spool/graph/files/file_format.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/zip.h>

#include <absl/base/config.h>

#include <fstream>

#ifdef __linux__
#include <sys/resource.h>
#endif

#include "tests/expect.h"

namespace spool {
namespace {

using internal::LittleEndian;

const std::string kHostile = "mem://hostile";

absl::Status AsTensors(const std::string& bytes) {
  return WriteFile(kHostile, bytes).ok() ? LoadTensors(kHostile).status() : absl::OkStatus();
}

absl::Status AsIdx(const std::string& bytes) {
  return WriteFile(kHostile, bytes).ok() ? LoadIdx(kHostile).status() : absl::OkStatus();
}

absl::Status AsGraphBody(const std::string& body) {
  const std::string file = "SPOOLGRF" + LittleEndian(1, 4) + LittleEndian(body.size(), 8) + body +
                           LittleEndian(internal::graph_file::Checksum(body), 4);
  return WriteFile(kHostile, file).ok() ? LoadGraph(kHostile).status() : absl::OkStatus();
}

std::string Repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string WithSize(const std::string& header) { return LittleEndian(header.size(), 8) + header; }

std::string NpyOfShape(const std::string& shape) {
  const std::string header = "{'descr':'u1','fortran_order':False,'shape':(" + shape + ")}";
  return std::string("\x93NUMPY\2\0", 8) + LittleEndian(header.size(), 4) + header;
}

std::string NpzThatClaims(int64_t bytes) {
  const std::string member = NpyOfShape(std::to_string(bytes) + ",");
  const auto write = [&](WritableFile& file) {
    internal::ZipWriter zip(file, /*deflate=*/true);
    return zip.Add("a.npy", std::ssize(member), [&](internal::ByteSink sink) { return sink(member); }).ok()
               ? zip.Finish()
               : absl::UnknownError("");
  };
  EXPECT_TRUE(Succeeds(internal::ReplaceFile(kHostile, write)));
  std::string archive = ReadFile(kHostile).value();
  return archive.replace(archive.rfind("a.npy") + 9, 8, LittleEndian(member.size() + bytes, 8));
}

// A gigabyte more than the process has now. Sanitizers reserve far more, and so cannot be capped.
class LimitsTest : public testing::Test {
#ifdef __linux__
 protected:
  LimitsTest() {
    getrlimit(RLIMIT_AS, &usual_);
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit capped = {pages * getpagesize() + 1'000'000'000, usual_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
#endif
  }
  ~LimitsTest() override { setrlimit(RLIMIT_AS, &usual_); }

 private:
  rlimit usual_ = {};
#endif
};

TEST_F(LimitsTest, Rank) {
  const std::string ones = Repeated("1,", 16) + "1";
  EXPECT_TRUE(FailsWith(AsTensors(NpyOfShape(ones) + "x"), "at most 16 axes"));
  EXPECT_TRUE(
      FailsWith(AsTensors(WithSize(R"({"a":{"dtype":"U8","data_offsets":[0,1],"shape":[)" + ones + "]}}") + "x"),
                "at most 16 axes"));
  EXPECT_TRUE(
      FailsWith(AsIdx(std::string("\0\0\x08\x11", 4) + Repeated(std::string("\0\0\0\1", 4), 17)), "at most 16 axes"));
  EXPECT_TRUE(FailsWith(AsGraphBody(std::string("\2\0\0\x22", 4)), "a rank, 17, is out of range"));
}

TEST_F(LimitsTest, HeaderSize) {
  EXPECT_TRUE(FailsWith(AsTensors(WithSize("{" + std::string(32 << 20, ' ') + "}")), "the limit is 33554432"));
  EXPECT_TRUE(FailsWith(AsTensors("{" + std::string(32 << 20, ' ') + "}"), "the limit is 33554432"));
  EXPECT_TRUE(FailsWith(AsTensors(NpyOfShape(std::string(1 << 20, ' '))), "the limit is 1048576"));
  EXPECT_TRUE(
      FailsWith(AsTensors("PK\5\6" + std::string(8, '\0') + LittleEndian((32 << 20) + 1, 4) + std::string(6, '\0')),
                "the limit is 33554432"));
}

TEST_F(LimitsTest, Nesting) {
  EXPECT_TRUE(FailsWith(AsTensors(WithSize("{\"a\":" + std::string(1 << 20, '['))), "nested too deeply"));
  // A graph of one Call, whose function is the next.
  const std::string level =
      std::string("\0\0\0\2\x08", 5) + "Call" + std::string("\0\0\2\x10", 4) + "function\x0C" + '\0';
  EXPECT_TRUE(FailsWith(AsGraphBody(Repeated(level, 10'000)), "nested more than 64 deep"));
}

TEST_F(LimitsTest, GraphSize) {
  // The count is 2^20 + 1, and the zeros after it would each be part of a value.
  EXPECT_TRUE(FailsWith(AsGraphBody("\x82\x80\x80\x01" + std::string(5 << 20, '\0')), "more than 1048576 values"));
  EXPECT_TRUE(FailsWith(AsGraphBody(std::string(3, '\0') + "\x82\x80\x80\x01" + std::string(5 << 20, '\0')),
                        "more than 1048576 nodes"));
  Graph graph;
  graph.values.resize((1 << 20) + 1);
  EXPECT_TRUE(FailsWith(SaveGraph(graph, kHostile), "more than 1048576 values"));
}

TEST_F(LimitsTest, DecompressedSize) {
  EXPECT_TRUE(FailsWith(AsTensors(NpzThatClaims(int64_t{16} << 30)), "the limit is 17179869184"));
  EXPECT_TRUE(FailsWith(AsTensors(NpzThatClaims(int64_t{15} << 30)), "does not inflate to its size"));
  const auto gzipped_idx = [](char gibibytes) {
    const std::string header = {0, 0, 8, 2, 0, 0, 0, gibibytes, 0x40, 0, 0, 0};
    return std::string("\x1F\x8B\x08\0\0\0\0\0\0\3\0\x0C\0\xF3\xFF", 15) + header;
  };
  EXPECT_TRUE(FailsWith(AsIdx(gzipped_idx(17)), "the limit is 17179869184"));
  EXPECT_TRUE(FailsWith(AsIdx(gzipped_idx(15)), "cut off in the middle of its gzip stream"));
}

TEST_F(LimitsTest, AShardCannotLeaveItsFolder) {
  for (const char* shard : {"../a", "/a", "..", ".", "", "a\\\\b", "a\\u0000b", "file://a"}) {
    EXPECT_TRUE(
        FailsWith(AsTensors(std::string(R"({"weight_map":{"x":")") + shard + "\"}}"), "in the folder of the index"))
        << shard;
  }
}

TEST_F(LimitsTest, NamesStayText) {
  const std::string name = "\x1B[2J\xC2\x9B\x9B\n";
  const auto is_plain = [](const std::string& text) { return text.find_first_of("\x1B\x9B") == std::string::npos; };
  Graph graph = TraceGraph([](const Tensor& x) { return Relu(MatMul(x, x)); }, Ones({2, 2})).value();
  ASSERT_TRUE(Succeeds(Optimize(graph)));
  graph.values[0].name = name;
  EXPECT_TRUE(is_plain(ToString(graph) + ToDot(graph)));

  ASSERT_TRUE(Succeeds(SaveGraph(graph, kHostile)));
  std::string body = ReadFile(kHostile)->substr(20);
  body.resize(body.size() - 4);
  const absl::Status refused = AsGraphBody(body.replace(body.find("Relu"), 4, name.substr(3, 3) + name[0]));
  EXPECT_TRUE(!refused.ok() && is_plain(refused.ToString())) << refused;
}

}  // namespace
}  // namespace spool
