// Files as ranges of HTTP resources. Every reply must be of the version that the file had when it was opened.
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/plugin/remote/client.h>
#include <spool/plugin/remote/file_system.h>

#include <cinttypes>
#include <optional>

namespace spool {
namespace internal {
namespace {

// What a reply holds of which file.
struct Extent {
  static absl::StatusOr<Extent> Of(const Reply& reply) {
    if (const std::string coding = reply.Header("content-encoding"); !coding.empty() && coding != "identity")
      return absl::UnimplementedError("the server sends the file with a Content-Encoding; store it without one");
    Extent extent{.version = VersionOf(reply)};
    if (reply.code == 200) {
      std::sscanf(reply.Header("content-length").c_str(), "%18" SCNd64, &extent.total);
      return extent;
    }
    const int fields =
        std::sscanf(reply.Header("content-range").c_str(), "bytes %18" SCNd64 "-%18" SCNd64 "/%18" SCNd64,
                    &extent.first, &extent.last, &extent.total);
    if (fields < 2 || extent.first < 0 || extent.last < extent.first)
      return absl::DataLossError("the server's reply has no valid Content-Range");
    return extent;
  }

  // A weak ETag may stay when the bytes change, and so may a time of change that is not yet well past.
  static std::string VersionOf(const Reply& reply) {
    if (std::string tag = reply.Header("etag"); !tag.empty() && !tag.starts_with("W/")) return tag;
    const int64_t changed = HttpDate(reply.Header("last-modified"));
    return changed >= 0 && HttpDate(reply.Header("date")) >= changed + 2 ? Text(changed) : "";
  }

  int64_t first = 0;
  int64_t last = INT64_MAX - 1;
  // -1 if it is not known.
  int64_t total = -1;
  std::string version;
};

absl::Status FileHasChanged() {
  return absl::AbortedError("the file has changed on the server since it was opened; open it again");
}

// Fills a range, over as many replies as it takes.
class RangeReceiver final : public Receiver {
 public:
  RangeReceiver(const FileInfo& file, int64_t offset, absl::Span<char> bytes)
      : file_(file), next_(offset), room_(bytes) {}

  std::string Range() const override { return Text(next_, "-", next_ + std::ssize(room_) - 1); }
  int64_t progress() const override { return next_; }
  bool satisfied() const override { return room_.empty(); }

  absl::Status Start(const Reply& reply) override {
    const absl::StatusOr<Extent> extent = Extent::Of(reply);
    SPOOL_RETURN_IF_ERROR(extent.status());
    if (extent->version != file_.version || (extent->total >= 0 && extent->total != file_.size))
      return FileHasChanged();
    if (extent->first > next_) return absl::DataLossError("the server sent another range than was asked for");
    arriving_ = extent->first;
    end_ = extent->last + 1;
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Take(std::string_view bytes) override {
    bytes = bytes.substr(0, end_ - arriving_);
    const auto early = std::min<size_t>(next_ - arriving_, bytes.size());
    arriving_ += std::ssize(bytes);
    const size_t count = bytes.copy(room_.data(), room_.size(), early);
    room_.remove_prefix(count);
    next_ += static_cast<int64_t>(count);
    return !room_.empty() && arriving_ < end_;
  }

 private:
  const FileInfo& file_;
  int64_t next_;
  absl::Span<char> room_;
  // Where the reply has got to, and where it ends.
  int64_t arriving_ = 0;
  int64_t end_ = 0;
};

// Asks for the first byte, to learn about the file. If the server sends all of it, that goes to a temporary file.
class OpeningReceiver final : public Receiver {
 public:
  enum class Goal : uint8_t { kSize, kRangesOrCopy, kCopy };

  explicit OpeningReceiver(Goal goal) : goal_(goal) {}

  std::string Range() const override { return goal_ == Goal::kCopy ? "" : "0-0"; }

  absl::Status Start(const Reply& reply) override {
    const absl::StatusOr<Extent> extent = Extent::Of(reply);
    SPOOL_RETURN_IF_ERROR(extent.status());
    info = {.size = extent->total, .version = extent->version};
    copy.reset();
    if (reply.code == 206 && goal_ == Goal::kCopy)
      return absl::DataLossError("the server sent only a part of the file");
    if (reply.code == 206 || (goal_ == Goal::kSize && info.size >= 0)) return absl::OkStatus();
    info.size = 0;
    absl::StatusOr<NativeFile> file = NativeFile::CreateTemporary();
    if (!file.ok()) return CannotCopy(file.status());
    copy.emplace(*std::move(file));
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Take(std::string_view bytes) override {
    if (!copy.has_value()) return false;
    info.size += std::ssize(bytes);
    if (const absl::Status written = copy->Write(bytes); !written.ok()) return CannotCopy(written);
    return true;
  }

  FileInfo info;
  std::optional<NativeFile> copy;

 private:
  static absl::Status CannotCopy(const absl::Status& cause) { return Prefixed("cannot keep a temporary copy", cause); }

  Goal goal_;
};

class WebFile final : public RandomAccessFile {
 public:
  WebFile(FileInfo info, std::shared_ptr<WebClient> client, std::string path)
      : RandomAccessFile(std::move(info)), client_(std::move(client)), path_(std::move(path)) {}

 private:
  absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const override {
    RangeReceiver receiver(info(), offset, bytes);
    SPOOL_RETURN_IF_ERROR(client_->Get(path_, receiver).status());
    // The range was there when the file was opened.
    return receiver.satisfied() ? absl::OkStatus() : FileHasChanged();
  }

  std::shared_ptr<WebClient> client_;
  std::string path_;
};

class WebFileSystem final : public FileSystem {
 public:
  explicit WebFileSystem(const RemoteOptions& options) : client_(std::make_shared<WebClient>(options)) {}

  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    absl::StatusOr<OpeningReceiver> found = Ask(path, Goal::kRangesOrCopy);
    SPOOL_RETURN_IF_ERROR(found.status());
    if (found->copy.has_value()) return ReaderOf(*std::move(found->copy), found->info);
    return std::make_unique<WebFile>(found->info, client_, path);
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    const absl::StatusOr<OpeningReceiver> found = Ask(path, Goal::kSize);
    SPOOL_RETURN_IF_ERROR(found.status());
    return found->info;
  }

 private:
  using Goal = OpeningReceiver::Goal;

  absl::StatusOr<OpeningReceiver> Ask(const std::string& path, Goal goal) {
    OpeningReceiver receiver(goal);
    const absl::StatusOr<Reply> reply = client_->Get(path, receiver);
    SPOOL_RETURN_IF_ERROR(reply.status());
    // An empty file has no first byte. Without a version, only one reply is sure to be of one file.
    const bool usable = reply->code == 200 || (reply->code == 206 && receiver.info.size >= 0 &&
                                               (goal == Goal::kSize || !receiver.info.version.empty()));
    if (usable) return receiver;
    return goal != Goal::kCopy ? Ask(path, Goal::kCopy) : absl::UnknownError("the server answered 416");
  }

  std::shared_ptr<WebClient> client_;
};

}  // namespace

std::shared_ptr<FileSystem> MakeWebFileSystem(const RemoteOptions& options) {
  return std::make_shared<WebFileSystem>(options);
}

}  // namespace internal

std::shared_ptr<FileSystem> MakeRemoteFileSystem(const RemoteOptions& options) {
  return WithBlockCache(internal::MakeWebFileSystem(options), options.cache);
}

absl::Status EnableRemoteFiles(const RemoteOptions& options) {
  const std::shared_ptr<FileSystem> files = MakeRemoteFileSystem(options);
  const absl::Status status = internal::RegisterFileSystems({{"http", files}, {"https", files}, {"gs", files}});
  return status.ok() ? status : internal::Prefixed("EnableRemoteFiles", status);
}

}  // namespace spool
