#include <spool/base/message.h>
#include <spool/base/platform/native_file.h>
#include <spool/base/platform/native_path.h>
#include <spool/base/platform/windows/win32.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

namespace spool::internal {
namespace {

// One call reads or writes at most this much.
constexpr size_t kMaxTransfer = 1 << 30;
// A file that Spool writes can also be given the access rights of another.
constexpr DWORD kToWrite = GENERIC_READ | GENERIC_WRITE | WRITE_DAC;

HANDLE AsHandle(intptr_t descriptor) { return reinterpret_cast<HANDLE>(descriptor); }

// Others may read, write, rename and delete the file meanwhile, as they may on POSIX.
intptr_t OpenShared(const std::string& path, DWORD access, DWORD disposition, DWORD flags = FILE_ATTRIBUTE_NORMAL) {
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return reinterpret_cast<intptr_t>(
      CreateFileW(NativePath(path).c_str(), access, kShared, nullptr, disposition, flags, nullptr));
}

// Of a file or a folder, only to ask about it.
class Glance {
 public:
  explicit Glance(const std::string& path, DWORD access = FILE_READ_ATTRIBUTES, DWORD flags = 0)
      : handle_(AsHandle(OpenShared(path, access, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags))) {}
  Glance(const Glance&) = delete;
  Glance& operator=(const Glance&) = delete;
  ~Glance() {
    if (ok()) CloseHandle(handle_);
  }

  bool ok() const { return handle_ != INVALID_HANDLE_VALUE; }
  HANDLE handle() const { return handle_; }

 private:
  HANDLE handle_;
};

uint64_t Joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

OVERLAPPED At(uint64_t offset) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

absl::StatusOr<NativeFileInfo> InfoOf(HANDLE handle) {
  if (GetFileType(handle) != FILE_TYPE_DISK) return NativeFileInfo{0, false, false, ""};
  BY_HANDLE_FILE_INFORMATION facts;
  SPOOL_RETURN_IF_ERROR(Succeeded(GetFileInformationByHandle(handle, &facts)));
  const bool is_directory = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  const auto size = static_cast<int64_t>(is_directory ? 0 : Joined(facts.nFileSizeHigh, facts.nFileSizeLow));
  return NativeFileInfo{size, is_directory, !is_directory,
                        Text(Joined(facts.nFileIndexHigh, facts.nFileIndexLow), "-", size, "-",
                             Joined(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime))};
}

// Unlike MoveFileEx, this replaces a file that is open. It takes NTFS, and Windows 10 of 2016 or later.
bool RenameAsPosixDoes(const std::string& from, const std::string& to) {
  // FileRenameInfoEx and its flags, which older headers lack.
  constexpr auto kRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 3;
  std::error_code error;
  const std::wstring target = std::filesystem::absolute(NativePath(to), error).native();
  const Glance source(from, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
  if (error || !source.ok()) return false;
  const size_t name_bytes = target.size() * sizeof(wchar_t);
  std::vector<FILE_RENAME_INFO> request(2 + name_bytes / sizeof(FILE_RENAME_INFO));
  request[0].FileNameLength = static_cast<DWORD>(name_bytes);
  auto* const bytes = reinterpret_cast<char*>(request.data());
  std::memcpy(bytes, &kReplaceWithPosixSemantics, sizeof(DWORD));
  std::memcpy(bytes + offsetof(FILE_RENAME_INFO, FileName), target.data(), name_bytes);
  const auto size = static_cast<DWORD>(request.size() * sizeof(FILE_RENAME_INFO));
  return SetFileInformationByHandle(source.handle(), kRenameInfoEx, bytes, size) != 0;
}

}  // namespace

absl::StatusOr<NativeFileInfo> StatPath(const std::string& path) {
  const Glance file(path);
  if (!file.ok()) return WindowsError();
  return InfoOf(file.handle());
}

absl::Status RenameDurably(const std::string& from, const std::string& to) {
  constexpr DWORD kFlags = MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH;
  const absl::Status moved = Succeeded(MoveFileExW(NativePath(from).c_str(), NativePath(to).c_str(), kFlags));
  if (moved.ok() || absl::IsNotFound(moved)) return moved;
  if (const absl::StatusOr<NativeFileInfo> old = StatPath(to); old.ok() && old->is_directory)
    return SystemError(EISDIR);
  if (!RenameAsPosixDoes(from, to)) return moved;
  const absl::StatusOr<NativeFile> renamed = NativeFile::OpenToWrite(to);
  return renamed.ok() ? renamed->Sync() : absl::OkStatus();
}

absl::StatusOr<std::string> PrivateFolder(const std::string&) { return SystemError(ENOTSUP); }

absl::StatusOr<NativeFile> NativeFile::Opened(Descriptor descriptor) {
  if (descriptor == -1) return WindowsError();
  return NativeFile(descriptor);
}

absl::StatusOr<NativeFile> NativeFile::OpenToRead(const std::string& path) {
  return Opened(OpenShared(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS));
}

absl::StatusOr<NativeFile> NativeFile::OpenToWrite(const std::string& path) {
  absl::StatusOr<NativeFile> file = Opened(OpenShared(path, GENERIC_WRITE, OPEN_EXISTING));
  if (file.ok()) return file;
  const absl::StatusOr<NativeFileInfo> info = StatPath(path);
  return info.ok() && info->is_directory ? SystemError(EISDIR) : file.status();
}

absl::StatusOr<NativeFile> NativeFile::OpenOrCreate(const std::string& path) {
  return Opened(OpenShared(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT));
}

absl::StatusOr<NativeFile> NativeFile::Create(const std::string& path) {
  return Opened(OpenShared(path, kToWrite, CREATE_NEW));
}

absl::StatusOr<NativeFile> NativeFile::CreateUnnamed(const std::string&) { return SystemError(ENOTSUP); }

absl::StatusOr<NativeFile> NativeFile::CreateTemporary() {
  wchar_t folder[MAX_PATH + 1];
  wchar_t path[MAX_PATH];
  if (GetTempPathW(MAX_PATH + 1, folder) == 0 || GetTempFileNameW(folder, L"spo", 0, path) == 0)
    return absl::FailedPreconditionError(Text("cannot make a file in TMP: ", WindowsError().message()));
  return Opened(OpenShared(Utf8Of(path), GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE));
}

NativeFile::~NativeFile() {
  if (descriptor_ != -1) CloseHandle(AsHandle(descriptor_));
}

absl::StatusOr<NativeFileInfo> NativeFile::Stat() const { return InfoOf(AsHandle(descriptor_)); }

absl::StatusOr<int64_t> NativeFile::ReadAt(int64_t offset, absl::Span<char> bytes) const {
  size_t done = 0;
  for (DWORD count = 1; done < bytes.size() && count > 0; done += count) {
    OVERLAPPED place = At(offset + done);
    const auto wanted = static_cast<DWORD>(std::min(bytes.size() - done, kMaxTransfer));
    if (::ReadFile(AsHandle(descriptor_), bytes.data() + done, wanted, &count, &place) != 0) continue;
    if (GetLastError() != ERROR_HANDLE_EOF) return WindowsError();
    count = 0;
  }
  return static_cast<int64_t>(done);
}

std::shared_ptr<const void> NativeFile::Map(int64_t offset, int64_t count) const {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  const int64_t before = offset % system.dwAllocationGranularity;
  const HANDLE mapping = CreateFileMappingW(AsHandle(descriptor_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  const OVERLAPPED start = At(offset - before);
  const void* const view = MapViewOfFile(mapping, FILE_MAP_READ, start.OffsetHigh, start.Offset, before + count);
  // The view keeps the mapping.
  CloseHandle(mapping);
  if (view == nullptr) return nullptr;
  return {static_cast<const char*>(view) + before, [view](const void*) { UnmapViewOfFile(view); }};
}

absl::Status NativeFile::Write(std::string_view bytes) const {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    // This offset stands for the end of the file.
    OVERLAPPED end = At(UINT64_MAX);
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMaxTransfer));
    SPOOL_RETURN_IF_ERROR(Succeeded(::WriteFile(AsHandle(descriptor_), bytes.data(), wanted, &count, &end)));
  }
  return absl::OkStatus();
}

absl::Status NativeFile::Truncate(int64_t size) const {
  FILE_END_OF_FILE_INFO end;
  end.EndOfFile.QuadPart = size;
  return Succeeded(SetFileInformationByHandle(AsHandle(descriptor_), FileEndOfFileInfo, &end, sizeof(end)));
}

absl::Status NativeFile::Sync() const { return Succeeded(FlushFileBuffers(AsHandle(descriptor_))); }

// Only an administrator could give the file another owner.
void NativeFile::CopyAccess(const std::string& model) const {
  const Glance from(model, READ_CONTROL);
  DWORD size = 0;
  if (from.ok()) GetKernelObjectSecurity(from.handle(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<char> rights(size);
  if (size > 0 && GetKernelObjectSecurity(from.handle(), DACL_SECURITY_INFORMATION, rights.data(), size, &size) != 0)
    SetKernelObjectSecurity(AsHandle(descriptor_), DACL_SECURITY_INFORMATION, rights.data());
}

absl::Status NativeFile::Lock(bool wait) const {
  // A lock keeps others from reading its bytes, so it is on one that no file reaches.
  OVERLAPPED far_out = At(INT64_MAX - 1);
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (wait ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  return Succeeded(LockFileEx(AsHandle(descriptor_), flags, 0, 1, 0, &far_out));
}

bool NativeFile::IsAt(const std::string& path) const {
  const Glance file(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
  BY_HANDLE_FILE_INFORMATION own;
  BY_HANDLE_FILE_INFORMATION named;
  return file.ok() && GetFileInformationByHandle(AsHandle(descriptor_), &own) != 0 &&
         GetFileInformationByHandle(file.handle(), &named) != 0 &&
         own.dwVolumeSerialNumber == named.dwVolumeSerialNumber && own.nFileIndexHigh == named.nFileIndexHigh &&
         own.nFileIndexLow == named.nFileIndexLow;
}

absl::Status NativeFile::Link(const std::string&) const { return SystemError(ENOTSUP); }

}  // namespace spool::internal
