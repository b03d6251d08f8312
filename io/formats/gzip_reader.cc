#include <spool/base/message.h>
#include <spool/io/formats/gzip_reader.h>

#include <zlib.h>

#include <algorithm>
#include <cerrno>

namespace spool::internal {
namespace {

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr int64_t kGzipChunk = 1 << 20;

}  // namespace

GzipReader::GzipReader() = default;

GzipReader::~GzipReader() {
  if (stream_ != nullptr) inflateEnd(stream_.get());
}

absl::Status GzipReader::Open(const std::string& path) {
  absl::StatusOr<std::shared_ptr<const InputFile>> file = InputFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  file_ = *std::move(file);
  SPOOL_RETURN_IF_ERROR(Fetch(kGzipMagic.size()));
  if (!unread_.starts_with(kGzipMagic)) return absl::OkStatus();
  stream_ = std::make_unique<z_stream>();
  constexpr int kWithGzipHeader = 16;
  return inflateInit2(stream_.get(), MAX_WBITS + kWithGzipHeader) == Z_OK ? absl::OkStatus() : SystemError(ENOMEM);
}

absl::Status GzipReader::Fetch(int64_t count) {
  if (std::ssize(unread_) >= count) return absl::OkStatus();
  const absl::StatusOr<std::string> more = file_->Read(fetched_, std::min(kGzipChunk, file_->size() - fetched_));
  SPOOL_RETURN_IF_ERROR(more.status());
  fetched_ += std::ssize(*more);
  unread_ = chunk_ = std::string(unread_) + *more;
  return absl::OkStatus();
}

absl::Status GzipReader::ReadSome(absl::Span<char>& room) {
  SPOOL_RETURN_IF_ERROR(Fetch(1));
  if (stream_ == nullptr) {
    const size_t count = unread_.copy(room.data(), room.size());
    room.remove_prefix(count);
    unread_.remove_prefix(count);
    ended_ = count == 0;
    return absl::OkStatus();
  }
  const auto offered = static_cast<uInt>(std::min<int64_t>(kGzipChunk, std::ssize(room)));
  stream_->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(unread_.data()));  // zlib only reads it.
  stream_->avail_in = static_cast<uInt>(unread_.size());
  stream_->next_out = reinterpret_cast<Bytef*>(room.data());
  stream_->avail_out = offered;
  const int result = inflate(stream_.get(), Z_NO_FLUSH);
  room.remove_prefix(offered - stream_->avail_out);
  unread_.remove_prefix(unread_.size() - stream_->avail_in);
  switch (result) {
    case Z_OK: return absl::OkStatus();
    case Z_STREAM_END:
      // As gzip does, go on to another member, and pass over anything else.
      SPOOL_RETURN_IF_ERROR(Fetch(kGzipMagic.size()));
      ended_ = !unread_.starts_with(kGzipMagic);
      inflateReset(stream_.get());
      return absl::OkStatus();
    case Z_MEM_ERROR: return SystemError(ENOMEM);
    case Z_BUF_ERROR: return absl::DataLossError("the file is cut off in the middle of its gzip stream");
    default: return absl::DataLossError("the file's gzip stream is damaged");
  }
}

absl::StatusOr<int64_t> GzipReader::Read(absl::Span<char> bytes) {
  absl::Span<char> room = bytes;
  while (!room.empty() && !ended_) SPOOL_RETURN_IF_ERROR(ReadSome(room));
  return std::ssize(bytes) - std::ssize(room);
}

}  // namespace spool::internal
