// FileSystem: where every loader and saver finds its files.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

// What a file system knows of a file or a folder.
struct FileInfo {
  // The size in bytes.
  int64_t size = 0;
  // Whether it is a folder.
  bool is_directory = false;
  // Differs whenever the contents do. Empty if the file system cannot tell.
  std::string version = {};
};

// The file as it was when it was opened. If another takes its name, a read gives the old bytes or fails. Several
// threads may read at once.
class RandomAccessFile {
 public:
  virtual ~RandomAccessFile() = default;

  // The size and version that the file had when it was opened.
  const FileInfo& info() const { return info_; }
  int64_t size() const { return info_.size; }

  // Fills all of `bytes`. A range that is not within the file is OutOfRange.
  absl::Status Read(int64_t offset, absl::Span<char> bytes) const;

 protected:
  // `info` describes the version that it reads.
  explicit RandomAccessFile(FileInfo info) : info_(std::move(info)) {}

 private:
  // The range is within the file, and is not empty.
  virtual absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const = 0;

  FileInfo info_;
};

// For one thread at a time. Destroying it flushes and closes it, but only Flush can report an error.
class WritableFile {
 public:
  virtual ~WritableFile() = default;

  // Writes at the end. The bytes may wait in a buffer.
  virtual absl::Status Append(std::string_view bytes) = 0;
  // Whoever opens the file afterwards sees all that was appended.
  virtual absl::Status Flush() = 0;
  // Flushes, and returns when the bytes would outlast a loss of power.
  virtual absl::Status Sync() = 0;
};

// Each function gets a whole path, with its scheme, and may be called from several threads at once. Its errors need
// not name the path. One that can only read overrides the first two.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Opens a file to read. It is NotFound if there is none.
  virtual absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) = 0;
  // Describes a file or a folder. It is NotFound if there is none.
  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) = 0;

  // The names in a directory, sorted.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& path);
  // A new, empty file in a directory that exists. If the name is taken, the error is AlreadyExists.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path);
  // Of a file. It takes the place of any file at `to`, in one step.
  virtual absl::Status Rename(const std::string& from, const std::string& to);
  // Of a file, or an empty directory.
  virtual absl::Status Delete(const std::string& path);
  // With its parents. It may exist already.
  virtual absl::Status MakeDirectory(const std::string& path);

  // Makes what `write` appends the file at `path`, in one step. If anything fails, an older file stays whole. Unless
  // this is overridden, it creates a file beside that one, synchronises it, and renames it.
  virtual absl::Status Replace(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write);
};

// From now on, paths that start with "<scheme>://" go to `files`. "file" and "mem" are built in.
absl::Status RegisterFileSystem(const std::string& scheme, std::shared_ptr<FileSystem> files);

// The file system of the path's scheme, or the local one if it has none. It lasts as long as the process.
absl::StatusOr<FileSystem*> FindFileSystem(const std::string& path);

// A whole file of any file system. The errors name the path. WriteFile replaces a file in one step.
absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, std::string_view contents);

namespace internal {

struct NamedFileSystem {
  std::string scheme;
  std::shared_ptr<FileSystem> files;
};

// All of them or none.
absl::Status RegisterFileSystems(const std::vector<NamedFileSystem>& all);

// The error of a file system that cannot do something.
absl::Status CannotDo(const char* action);

// A hidden name that no other call gives, in any process.
std::string TemporaryName();

std::shared_ptr<FileSystem> MakeLocalFileSystem();
std::shared_ptr<FileSystem> MakeMemoryFileSystem();

}  // namespace internal
}  // namespace spool
