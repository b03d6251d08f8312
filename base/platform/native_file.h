// NativeFile: an open file of the operating system, and the calls on paths that the standard library lacks.
#pragma once

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace spool::internal {

absl::Status SystemError(int errno_value);

struct NativeFileInfo {
  int64_t size;
  bool is_directory;
  bool is_regular;
  // Changes when the file is written or replaced.
  std::string version;
};

absl::StatusOr<NativeFileInfo> StatPath(const std::string& path);

// Replaces `to` in one step, and returns when the new name is on the disk.
absl::Status RenameDurably(const std::string& from, const std::string& to);

// Creates the folder if it is missing, and gives its path without links. It fails if another user could change what is
// in the folder, or put another in its place.
absl::StatusOr<std::string> PrivateFolder(const std::string& path);

// Writes always go to the end of the file.
class NativeFile {
 public:
  // Does not wait for the writer of a pipe.
  static absl::StatusOr<NativeFile> OpenToRead(const std::string& path);
  static absl::StatusOr<NativeFile> OpenToWrite(const std::string& path);

  // To read and to write. It creates the file if there is none, and follows no link.
  static absl::StatusOr<NativeFile> OpenOrCreate(const std::string& path);

  // Fails if `path` exists.
  static absl::StatusOr<NativeFile> Create(const std::string& path);

  // A file in `folder` with no name until Link gives it one, so that a process which dies leaves nothing behind. Fails
  // where there are no such files.
  static absl::StatusOr<NativeFile> CreateUnnamed(const std::string& folder);

  // A file to write and to read back, in the user's temporary folder, which goes when it is closed.
  static absl::StatusOr<NativeFile> CreateTemporary();

  NativeFile(NativeFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~NativeFile();

  absl::StatusOr<NativeFileInfo> Stat() const;

  // Gives how many bytes it read: fewer than `bytes` holds only at the end of the file.
  absl::StatusOr<int64_t> ReadAt(int64_t offset, absl::Span<char> bytes) const;

  // Maps those bytes, to read, for as long as the result lasts. Null if the system cannot.
  std::shared_ptr<const void> Map(int64_t offset, int64_t count) const;

  absl::Status Write(std::string_view bytes) const;
  absl::Status Truncate(int64_t size) const;
  absl::Status Sync() const;
  // Takes the owner, the group and the permissions of the file at `model`, if there is one, as far as this process and
  // the file system may.
  void CopyAccess(const std::string& model) const;
  // Keeps other opens of the file from locking it, until this one is closed or its process dies. Unless it is to
  // `wait`, it fails if another has the lock. Some file systems have no locks.
  absl::Status Lock(bool wait) const;
  // Whether `path` names this very file.
  bool IsAt(const std::string& path) const;
  absl::Status Link(const std::string& path) const;

 private:
  // A file descriptor, or a HANDLE. -1 is none on both.
  using Descriptor = intptr_t;

  explicit NativeFile(Descriptor descriptor) : descriptor_(descriptor) {}

  static absl::StatusOr<NativeFile> Opened(Descriptor descriptor);

  Descriptor descriptor_;
};

}  // namespace spool::internal
