#include <spool/abstract/message.h>
#include <spool/io/file.h>
#include <spool/io/gzip_reader.h>

#include <zlib.h>

#include <algorithm>
#include <cerrno>

namespace spool::internal {

GzipReader::~GzipReader() {
  if (file_ != nullptr) gzclose(file_);
}

absl::Status GzipReader::Open(const std::string& path) {
  SPOOL_RETURN_IF_ERROR(CheckPath(path));
  errno = 0;
  file_ = gzopen(path.c_str(), "rbe");
  return file_ != nullptr ? absl::OkStatus() : SystemError(errno != 0 ? errno : ENOMEM);
}

absl::Status GzipReader::Read(int64_t count, std::vector<uint8_t>& bytes) {
  constexpr int64_t kChunk = 1 << 20;
  bytes.clear();
  while (std::ssize(bytes) < count) {
    const int64_t done = std::ssize(bytes);
    const int64_t wanted = std::min(kChunk, count - done);
    bytes.resize(done + wanted);
    const int got = gzread(file_, bytes.data() + done, static_cast<unsigned>(wanted));
    const int system_error = errno;
    bytes.resize(done + std::max(got, 0));
    int error = Z_OK;
    gzerror(file_, &error);
    if (error == Z_ERRNO) return SystemError(system_error);
    if (error == Z_MEM_ERROR) return SystemError(ENOMEM);
    if (error == Z_BUF_ERROR) return absl::DataLossError("the file is cut off in the middle of its gzip stream");
    if (error != Z_OK) return absl::DataLossError("the file's gzip stream is damaged");
    if (got < wanted) break;
  }
  return absl::OkStatus();
}

}  // namespace spool::internal
