#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/file_systems/local_file_system.h>
#include <spool/io/path.h>

#include <zlib.h>

#include <system_error>
#include <utility>

namespace spool::internal {

std::string NamingFile(std::string_view function, const std::string& path) {
  return Text(function, " ", Quoted(DisplayPath(path)));
}

absl::Status ReportAbout(std::string_view function, const std::string& path, const absl::Status& status) {
  if (status.ok()) return status;
  // Any part of the message may have come from the file.
  return ReportError(Prefixed(NamingFile(function, path), {status.code(), Printable(std::string(status.message()))}));
}

absl::Status CutOff(int64_t size, int64_t needed) {
  return absl::DataLossError(
      Text("the file is cut off: it has ", size, " bytes, and needs at least ", needed, "; download or copy it again"));
}

absl::Status CheckSize(const char* what, uint64_t bytes, int64_t most) {
  if (std::cmp_less_equal(bytes, most)) return absl::OkStatus();
  return Invalid(what, " has ", bytes, " bytes, and the limit is ", most);
}

uint32_t Crc32(uint32_t so_far, std::string_view bytes) {
  // zlib takes a null pointer as a request for the first value.
  if (bytes.empty()) return so_far;
  return static_cast<uint32_t>(crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

absl::StatusOr<std::shared_ptr<const InputFile>> InputFile::Open(const std::string& path) {
  const absl::StatusOr<FileSystem*> files = FindFileSystem(path);
  SPOOL_RETURN_IF_ERROR(files.status());
  absl::StatusOr<std::unique_ptr<RandomAccessFile>> file = (*files)->Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  return std::make_shared<const InputFile>(*std::move(file), path);
}

absl::Status InputFile::CheckRange(int64_t offset, int64_t count) const {
  if (offset < 0 || count < 0 || offset > INT64_MAX - count)
    return absl::DataLossError("the file is damaged: it has an impossible size or offset");
  return offset + count > size() ? CutOff(size(), offset + count) : absl::OkStatus();
}

absl::Status InputFile::ReadInto(int64_t offset, absl::Span<char> bytes) const {
  SPOOL_RETURN_IF_ERROR(CheckRange(offset, std::ssize(bytes)));
  return file_->Read(offset, bytes);
}

std::shared_ptr<const void> InputFile::Map(int64_t offset, int64_t count) const {
  const absl::StatusOr<NativeFile> file = NativeFile::OpenToRead(LocalPath(path_).value_or(""));
  const absl::StatusOr<NativeFileInfo> info = file.ok() ? file->Stat() : file.status();
  return info.ok() && info->version == version() && CheckRange(offset, count).ok() ? file->Map(offset, count) : nullptr;
}

ByteReader ReadingFrom(SharedFile file, int64_t offset) {
  return [file = std::move(file), offset](absl::Span<char> next) mutable {
    return file->ReadInto(std::exchange(offset, offset + std::ssize(next)), next);
  };
}

absl::StatusOr<std::string> InputFile::Read(int64_t offset, int64_t count) const try {
  SPOOL_RETURN_IF_ERROR(CheckRange(offset, count));
  std::string bytes;
  if (std::cmp_greater(count, bytes.max_size())) throw std::bad_alloc();
  bytes.resize(count);
  SPOOL_RETURN_IF_ERROR(file_->Read(offset, absl::MakeSpan(bytes)));
  return bytes;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(Text("out of memory for ", count, " bytes of the file"));
}

absl::StatusOr<std::string> ReadWhole(const std::string& path) {
  const auto file = InputFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  return (*file)->Read(0, (*file)->size());
}

absl::Status ReplaceFile(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write) {
  const absl::StatusOr<FileSystem*> files = FindFileSystem(path);
  return files.ok() ? (*files)->Replace(path, write) : files.status();
}

absl::Status ReplaceFile(const std::string& path, std::string_view contents) {
  return ReplaceFile(path, [&](WritableFile& file) { return file.Append(contents); });
}

}  // namespace spool::internal
