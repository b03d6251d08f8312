#include "tests/io/conformance.h"

namespace spool {
namespace {

Place CachedMemory() {
  Place place = PlaceBelow("mem://");
  place.files = WithBlockCache(place.files, {.block_bytes = 10'000, .capacity_bytes = 200'000});
  return place;
}

const auto kBuiltIn = testing::Values([] { return PlaceBelow(TemporaryPath("local")); },
                                      [] { return PlaceBelow("file://" + TemporaryPath("by%20uri")); },
                                      [] { return PlaceBelow("MEM://a/b"); }, CachedMemory);
INSTANTIATE_TEST_SUITE_P(BuiltIn, ReadingConformanceTest, kBuiltIn);
INSTANTIATE_TEST_SUITE_P(BuiltIn, WritingConformanceTest, kBuiltIn);

TEST(FileSystemTest, EveryLoaderAndSaverGoesThroughOne) {
  const Place place = PlaceBelow("mem://");
  const auto path = [&](const char* name) { return JoinPath(place.folder, name); };
  const Tensor x = Sample({2, 3});
  EXPECT_TRUE(SaveNpy(x, path("x.npy")).ok() && SaveNpz({{"x", x}}, path("x.npz")).ok());
  for (const int64_t shard_bytes : {1000, 1}) {
    ASSERT_TRUE(Succeeds(SaveSafetensors({{"x", x}, {"y", x}}, path("x.safetensors.index.json"), {{}, shard_bytes})));
  }
  for (const char* name : {"x.npy", "x.npz", "x.safetensors.index.json"})
    EXPECT_TRUE(Matches(LoadTensors(path(name))->at("x"), x));
  EXPECT_EQ(place.files->List(place.folder)->size(), 5);

  ASSERT_TRUE(Succeeds(WriteFile(path("idx"), std::string("\0\0\x08\1\0\0\0\2\7\3", 10))));
  EXPECT_TRUE(Holds(LoadIdx(path("idx")).value(), 2, {7, 3}));
  ASSERT_TRUE(Succeeds(SaveGraph(TraceGraph(Exp, x).value(), path("graph"))));
  EXPECT_EQ(LoadGraph(path("graph"))->nodes.size(), 1);
  const Variable saved(x);
  const Variable loaded(ZerosLike(x));
  EXPECT_TRUE(nn::SaveCheckpoint({{"v", saved}}, path("run")).ok() &&
              nn::LoadCheckpoint({{"v", loaded}}, path("run")).ok());
  EXPECT_TRUE(Matches(loaded, x));
  const MetricsLog log = MetricsLog::Open(path("logs")).value();
  ASSERT_TRUE(Succeeds(log.Add("loss/train", 1, 0.5)));
  EXPECT_NE(ReadFile(log.path())->find("loss/train"), std::string::npos);
}

TEST(FileSystemTest, SchemesAreRegisteredOnce) {
  EXPECT_TRUE(FailsWith(ReadFile("s3://a/b").status(), "ReadFile \"s3://a/b\": there is no file system for s3://"));
  EXPECT_TRUE(FailsWith(ReadFile("https://me:secret@127.0.0.1/b?key=secret").status(),
                        "\"https://127.0.0.1/b?...\": there is no file system for https://; link spool::remote"));
  const auto files = PlaceBelow("mem://").files;
  EXPECT_TRUE(FailsWith(RegisterFileSystem("Mem", files), "the scheme \"Mem\" is taken"));
  for (const char* scheme : {"", "3d", "a/b", "a://"})
    EXPECT_TRUE(FailsWith(RegisterFileSystem(scheme, files), "no scheme"));
  EXPECT_TRUE(FailsWith(RegisterFileSystem("null", nullptr), "is null"));
  ASSERT_TRUE(Succeeds(RegisterFileSystem("alias", files)));
  ASSERT_TRUE(Succeeds(WriteFile("alias://aliased", "text")));
  EXPECT_EQ(ReadFile("mem://aliased").value(), "text");
}

TEST(FileSystemTest, PathsAreJoinedAsTheirSchemeAsks) {
  EXPECT_EQ(JoinPath("", "a b"), "a b");
  EXPECT_EQ(JoinPath("/x?/", "a b"), "/x?/a b");
  EXPECT_EQ(JoinPath("gs://bucket", "a b"), "gs://bucket/a b");
  EXPECT_EQ(JoinPath("https://host?key=a/b", "a b%?"), "https://host/a%20b%25%3F?key=a/b");
  EXPECT_EQ(SiblingPath("index.json", "shard"), "shard");
  EXPECT_EQ(SiblingPath("/index.json", "shard"), "/shard");
  EXPECT_EQ(SiblingPath("http://host/m/index.json?a/b", "%2e%2e"), "http://host/m/%252e%252e?a/b");
  EXPECT_EQ(SiblingPath("http://host", "other.example"), "http://host/other.example");
  EXPECT_EQ(DisplayPath("a@b/c?d"), "a@b/c?d");
}

}  // namespace
}  // namespace spool
