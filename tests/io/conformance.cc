#include "tests/io/conformance.h"

#include <random>
#include <thread>

namespace spool {

Place PlaceBelow(const std::string& root) {
  static int count = 0;
  const std::string folder = JoinPath(root, "place " + std::to_string(++count));
  FileSystem* files = FindFileSystem(root).value();
  EXPECT_TRUE(Succeeds(files->MakeDirectory(folder)));
  return {{std::shared_ptr<void>(), files}, folder};
}

std::string SampleBytes(int64_t count, int seed) {
  std::minstd_rand engine(seed + 1);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(engine() >> 8);
  return bytes;
}

absl::StatusOr<std::string> ReadRange(const RandomAccessFile& file, int64_t offset, int64_t count) {
  std::string bytes(count, '?');
  const absl::Status status = file.Read(offset, absl::MakeSpan(bytes));
  if (!status.ok()) return status;
  return bytes;
}

void ReadingConformanceTest::Put(const std::string& name, const std::string& contents) const {
  if (place.put) return place.put(name, contents);
  ASSERT_TRUE(Succeeds(files.Replace(Path(name), [&](WritableFile& file) { return file.Append(contents); })));
}

absl::StatusOr<std::string> ReadingConformanceTest::Get(const std::string& name) const {
  const auto file = files.Open(Path(name));
  return file.ok() ? ReadRange(**file, 0, (*file)->size()) : file.status();
}

namespace {

using Names = std::vector<std::string>;

// A program may have only file systems that cannot write.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(WritingConformanceTest);

TEST_P(ReadingConformanceTest, ReadsAnyRangeAndRefusesOnePastTheEnd) {
  const std::string contents = SampleBytes(700'001);
  Put("a", contents);
  const auto file = files.Open(Path("a")).value();
  EXPECT_EQ(file->size(), 700'001);
  for (const auto& [offset, count] : {std::pair(0, 1), {700'000, 1}, {262'143, 2}, {5, 600'000}, {700'001, 0}})
    EXPECT_TRUE(ReadRange(*file, offset, count).value() == contents.substr(offset, count)) << offset;
  for (const int64_t offset : {int64_t{-1}, int64_t{700'000}, INT64_MAX})
    EXPECT_TRUE(absl::IsOutOfRange(ReadRange(*file, offset, 2).status())) << offset;
}

TEST_P(ReadingConformanceTest, ReadsEmptyFilesAndOddNames) {
  Put("empty", "");
  EXPECT_EQ(Get("empty").value(), "");
  for (const std::string name : {"a b+c", "50%41", "what?#&=", "名前"}) {
    Put(name, name);
    EXPECT_EQ(Get(name).value(), name);
    EXPECT_EQ(BaseName(Path(name)), name);
  }
}

TEST_P(ReadingConformanceTest, AMissingFileIsNotFound) {
  EXPECT_TRUE(absl::IsNotFound(files.Open(Path("missing")).status()));
  EXPECT_TRUE(absl::IsNotFound(files.Stat(Path("missing")).status()));
}

TEST_P(ReadingConformanceTest, AReplacedFileHasANewVersionAndIsNeverMixedWithTheOld) {
  const std::string old = SampleBytes(600'000);
  Put("a", old);
  const FileInfo before = files.Stat(Path("a")).value();
  EXPECT_EQ(before.size, 600'000);
  EXPECT_FALSE(before.is_directory);
  const auto file = files.Open(Path("a")).value();
  EXPECT_EQ(file->info().version, before.version);
  EXPECT_EQ(ReadRange(*file, 0, 9).value(), old.substr(0, 9));

  const std::string newer = SampleBytes(600'000, 1);
  Put("a", newer);
  EXPECT_NE(files.Stat(Path("a"))->version, before.version);
  EXPECT_TRUE(Get("a").value() == newer);
  const absl::StatusOr<std::string> stale = ReadRange(*file, 0, 600'000);
  EXPECT_TRUE(stale.ok() ? *stale == old : absl::IsAborted(stale.status()));
}

TEST_P(ReadingConformanceTest, ThreadsShareAFile) {
  const std::string contents = SampleBytes(900'000);
  Put("a", contents);
  const auto file = files.Open(Path("a")).value();
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int64_t offset = thread; offset < 800'000; offset += 70'000)
        EXPECT_TRUE(ReadRange(*file, offset, 100'000).value() == contents.substr(offset, 100'000));
    });
  }
}

TEST_P(WritingConformanceTest, FlushAndSyncEachShowWhatWasAppended) {
  const auto file = files.Create(Path("log")).value();
  EXPECT_TRUE(absl::IsAlreadyExists(files.Create(Path("log")).status()));
  EXPECT_EQ(Get("log").value(), "");
  EXPECT_TRUE(file->Append("one").ok() && file->Flush().ok());
  EXPECT_EQ(Get("log").value(), "one");
  const std::string more = SampleBytes(100'000);
  EXPECT_TRUE(file->Append("two").ok() && file->Append(more).ok() && file->Append("!").ok() && file->Sync().ok());
  EXPECT_TRUE(Get("log").value() == "onetwo" + more + "!");
  EXPECT_TRUE(absl::IsNotFound(files.Create(JoinPath(Path("missing"), "log")).status()));
}

TEST_P(WritingConformanceTest, MakesListsAndDeletesDirectories) {
  const std::string inner = JoinPath(Path("b"), "inner");
  for (int again = 0; again < 2; ++again) EXPECT_TRUE(Succeeds(files.MakeDirectory(inner)));
  for (const char* name : {"c", "b!", "a"}) Put(name, "x");
  EXPECT_EQ(files.List(place.folder).value(), (Names{"a", "b", "b!", "c"}));
  EXPECT_EQ(files.List(inner).value(), Names());
  EXPECT_TRUE(files.Stat(inner)->is_directory);
  EXPECT_TRUE(absl::IsNotFound(files.List(Path("missing")).status()));
  for (const absl::Status& refused :
       {files.Open(inner).status(), files.List(Path("a")).status(), files.Delete(Path("b"))}) {
    EXPECT_TRUE(absl::IsFailedPrecondition(refused)) << refused;
  }
  EXPECT_FALSE(files.MakeDirectory(Path("a")).ok());

  for (const std::string& path : {inner, Path("b"), Path("a")}) EXPECT_TRUE(Succeeds(files.Delete(path)));
  EXPECT_TRUE(absl::IsNotFound(files.Delete(Path("a"))));
  EXPECT_EQ(files.List(place.folder).value(), (Names{"b!", "c"}));
}

TEST_P(WritingConformanceTest, RenameTakesThePlaceOfAFile) {
  Put("a", "first");
  Put("b", "second");
  EXPECT_TRUE(Succeeds(files.Rename(Path("a"), Path("b"))));
  EXPECT_TRUE(Succeeds(files.Rename(Path("b"), Path("b"))));
  EXPECT_TRUE(absl::IsNotFound(files.Rename(Path("a"), Path("b"))));
  EXPECT_FALSE(files.Rename(Path("b"), place.folder).ok());
  EXPECT_EQ(files.List(place.folder).value(), Names{"b"});
  EXPECT_EQ(Get("b").value(), "first");
}

TEST_P(WritingConformanceTest, AFailedReplacementLeavesTheOldFileAndNothingElse) {
  Put("a", "old");
  const auto fail = [&](WritableFile& file) {
    EXPECT_TRUE(file.Append("new").ok() && file.Flush().ok());
    EXPECT_EQ(Get("a").value(), "old");
    return absl::DataLossError("halfway");
  };
  EXPECT_TRUE(FailsWith(files.Replace(Path("a"), fail), "halfway"));
  const auto abandon = [&](WritableFile& file) -> absl::Status { throw fail(file); };
  EXPECT_THROW(files.Replace(Path("a"), abandon).IgnoreError(), absl::Status);
  EXPECT_EQ(files.List(place.folder).value(), Names{"a"});
  EXPECT_EQ(Get("a").value(), "old");
}

}  // namespace
}  // namespace spool
