#include <spool/abstract/error.h>
#include <spool/abstract/message.h>
#include <spool/io/file.h>

#include <absl/strings/escaping.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace spool::internal {
namespace {

// That of the character that starts `text`, or 0 if it is not well-formed UTF-8.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  if (byte(0) < 0x80) return 1;
  const size_t length = byte(0) >= 0xF0 ? 4 : (byte(0) >= 0xE0 ? 3 : 2);
  uint32_t code = byte(0) & (0xFF >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid =
      byte(0) >= 0xC0 && byte(0) < 0xF8 && code >= kLeast[length] && code <= 0x10FFFF && code >> 11 != 0x1B;
  return valid ? length : 0;
}

absl::Status Checked(int result) { return result >= 0 ? absl::OkStatus() : SystemError(errno); }

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

// A new file beside `target`, which goes again unless it takes that one's place.
class Replacement {
 public:
  explicit Replacement(std::filesystem::path target)
      : target_(std::move(target)), folder_(target_.has_parent_path() ? target_.parent_path() : ".") {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!name_.empty()) unlink(name_.c_str());
  }

  // Where it can, the file has no name while it is written, so that a process which dies leaves nothing behind.
  absl::Status Create() {
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
      file_.number = open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (file_.number >= 0) return absl::OkStatus();
#endif
    return Name(
        [&](const char* name) { return file_.number = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); });
  }

  int descriptor() const { return file_.number; }

  absl::Status Commit() {
    SPOOL_RETURN_IF_ERROR(Checked(fsync(file_.number)));
    const std::string own = Text("/proc/self/fd/", file_.number);
    if (name_.empty()) {
      SPOOL_RETURN_IF_ERROR(
          Name([&](const char* name) { return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW); }));
    }
    SPOOL_RETURN_IF_ERROR(Checked(std::rename(name_.c_str(), target_.c_str())));
    name_.clear();
    // The new name is on the disk only when its folder is. Some folders cannot be opened, or synchronised.
    const Descriptor folder(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return folder.number < 0 || fsync(folder.number) == 0 || errno == EINVAL ? absl::OkStatus() : SystemError(errno);
  }

 private:
  // A process that died may have had the same id.
  absl::Status Name(absl::FunctionRef<int(const char*)> create) {
    static std::atomic<int> names = 0;
    while (true) {
      const std::string name = folder_ / Text(".spool-", getpid(), "-", names++, ".tmp");
      if (create(name.c_str()) >= 0) {
        name_ = name;
        return absl::OkStatus();
      }
      if (errno != EEXIST) return SystemError(errno);
    }
  }

  std::filesystem::path target_;
  std::filesystem::path folder_;
  std::string name_;
  Descriptor file_{-1};
};

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty() && CharacterLength(text) > 0) text.remove_prefix(CharacterLength(text));
  return text.empty();
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, std::max<size_t>(CharacterLength(text), 1));
    const auto first = static_cast<unsigned char>(character[0]);
    const bool acts = character.size() == 1 ? first < 0x20 || first >= 0x7F : character < "\xC2\xA0";
    shown += acts ? absl::CHexEscape(std::string(character)) : std::string(character);
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string Quoted(std::string_view text) { return Text("\"", Printable(text), "\""); }

std::string NamingFile(std::string_view function, const std::string& path) { return Text(function, " ", Quoted(path)); }

absl::Status ReportAbout(std::string_view function, const std::string& path, const absl::Status& status) {
  return status.ok() ? status : ReportError(Prefixed(NamingFile(function, path), status));
}

absl::Status SystemError(int errno_value) {
  return {absl::ErrnoToStatusCode(errno_value), std::generic_category().message(errno_value)};
}

absl::Status CutOff(int64_t size, int64_t needed) {
  return absl::DataLossError(
      Text("the file is cut off: it has ", size, " bytes, and needs at least ", needed, "; download or copy it again"));
}

absl::Status CheckPath(const std::string& path) {
  return path.find('\0') == std::string::npos ? absl::OkStatus() : Invalid("the path contains a zero byte");
}

absl::StatusOr<std::shared_ptr<const InputFile>> InputFile::Open(const std::string& path) {
  SPOOL_RETURN_IF_ERROR(CheckPath(path));
  // Opening a pipe would otherwise wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  SPOOL_RETURN_IF_ERROR(Checked(descriptor));
  const std::shared_ptr<InputFile> file(new InputFile(descriptor));
  struct stat facts = {};
  SPOOL_RETURN_IF_ERROR(Checked(fstat(descriptor, &facts)));
  if (!S_ISREG(facts.st_mode))
    return S_ISDIR(facts.st_mode) ? SystemError(EISDIR)
                                  : Invalid("this is a pipe or a device; copy it to a file first");
  file->size_ = facts.st_size;
  return file;
}

InputFile::~InputFile() { close(descriptor_); }

absl::StatusOr<std::string> InputFile::Read(int64_t offset, int64_t count) const {
  if (offset < 0 || count < 0 || offset > INT64_MAX - count)
    return absl::DataLossError("the file is damaged: it has an impossible size or offset");
  if (offset + count > size_) return CutOff(size_, offset + count);
  std::string bytes(count, '\0');
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_, bytes.data() + done, count - done, offset + done);
    if (got == 0) return CutOff(offset + done, offset + count);
    if (got < 0 && errno != EINTR) return SystemError(errno);
    done += std::max<ssize_t>(got, 0);
  }
  return bytes;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const auto file = InputFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  return (*file)->Read(0, (*file)->size());
}

absl::Status WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return SystemError(errno);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::string& path, absl::FunctionRef<absl::Status(Append)> write) {
  SPOOL_RETURN_IF_ERROR(CheckPath(path));
  const auto write_to = [&](int descriptor) {
    return write([=](std::string_view bytes) { return WriteAll(descriptor, bytes); });
  };
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  // A pipe or a device is written to, not replaced.
  if (exists && !S_ISREG(old.st_mode)) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file.number >= 0 ? write_to(file.number) : SystemError(errno);
  }

  // A link stays a link, and the file keeps its permissions.
  std::error_code unresolved;
  const std::filesystem::path resolved = std::filesystem::canonical(path, unresolved);
  Replacement replacement(unresolved ? std::filesystem::path(path) : resolved);
  SPOOL_RETURN_IF_ERROR(replacement.Create());
  if (exists) fchmod(replacement.descriptor(), old.st_mode & 0777);
  SPOOL_RETURN_IF_ERROR(write_to(replacement.descriptor()));
  return replacement.Commit();
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  return ReplaceFile(path, [&](Append append) { return append(contents); });
}

}  // namespace spool::internal
