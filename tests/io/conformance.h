// The tests that every file system must pass. Each instantiates them.
#pragma once

#include "tests/expect.h"

namespace spool {

// An empty folder of a file system.
struct Place {
  std::shared_ptr<FileSystem> files;
  std::string folder;
  // For a file system that can only read: puts a file in the folder by other means.
  std::function<void(const std::string& name, const std::string& contents)> put = {};
};

// A new folder below `root`, whose scheme is registered.
Place PlaceBelow(const std::string& root);

// Bytes in which no stretch repeats soon.
std::string SampleBytes(int64_t count, int seed = 0);

absl::StatusOr<std::string> ReadRange(const RandomAccessFile& file, int64_t offset, int64_t count);

class ReadingConformanceTest : public testing::TestWithParam<std::function<Place()>> {
 protected:
  std::string Path(std::string_view name) const { return JoinPath(place.folder, name); }
  void Put(const std::string& name, const std::string& contents) const;
  absl::StatusOr<std::string> Get(const std::string& name) const;

  const Place place = GetParam()();
  FileSystem& files = *place.files;
};

class WritingConformanceTest : public ReadingConformanceTest {};

}  // namespace spool
