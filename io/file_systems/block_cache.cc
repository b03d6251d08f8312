#include <spool/base/message.h>
#include <spool/io/block_cache.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

namespace spool {
namespace {

class BlockCache {
 public:
  // One version of one file. `opening` is 0 unless it has no version.
  struct Source {
    std::string path;
    std::string version;
    int64_t size;
    int64_t opening;

    auto operator<=>(const Source&) const = default;  // NOLINT(modernize-use-nullptr): the compiler writes the 0.
  };

  explicit BlockCache(const BlockCacheOptions& options) : options_(options) {
    options_.block_bytes = std::max<int64_t>(options_.block_bytes, 1);
    if (!options_.clock) options_.clock = std::chrono::steady_clock::now;
  }

  // Drops what is kept of other versions.
  Source Admit(const std::string& path, const FileInfo& info) {
    const std::lock_guard lock(mutex_);
    Source source{path, info.version, info.size, 0};
    if (info.version.empty()) source.opening = ++openings_;
    for (auto block = kept_.lower_bound({{path, "", 0, 0}, 0});
         block != kept_.end() && block->first.first.path == path;)
      block = block->first.first == source ? kept_.upper_bound({source, INT64_MAX}) : Drop(block);
    return source;
  }

  absl::Status Read(const Source& source, const RandomAccessFile& file, int64_t offset, absl::Span<char> bytes) {
    if (std::ssize(bytes) > options_.capacity_bytes) return file.Read(offset, bytes);
    const auto deliver = [&](int64_t index, std::string_view blocks) {
      const int64_t start = index * options_.block_bytes;
      const int64_t first = std::max(start, offset);
      blocks.copy(bytes.data() + (first - offset), offset + std::ssize(bytes) - first, first - start);
    };
    std::set<int64_t> wanted;
    for (int64_t i = offset / options_.block_bytes; i <= (offset + std::ssize(bytes) - 1) / options_.block_bytes; ++i)
      wanted.insert(i);

    std::unique_lock lock(mutex_);
    while (true) {
      std::erase_if(wanted, [&](int64_t index) {
        const std::string* block = Use({source, index});
        if (block != nullptr) deliver(index, *block);
        return block != nullptr;
      });
      if (wanted.empty()) return absl::OkStatus();
      const auto is_free = [&](int64_t index) {
        return wanted.contains(index) && !fetching_.contains({source, index});
      };
      const auto free = std::ranges::find_if(wanted, is_free);
      if (free == wanted.end()) {
        // If that fetch fails, this thread makes its own.
        fetched_.wait(lock);
        continue;
      }
      const int64_t first = *free;
      int64_t end = first;
      while (is_free(end)) wanted.erase(end++);
      const absl::StatusOr<std::string> blocks = Fetch(lock, source, file, first, end);
      SPOOL_RETURN_IF_ERROR(blocks.status());
      deliver(first, *blocks);
    }
  }

 private:
  using Key = std::pair<Source, int64_t>;
  struct Block {
    std::string bytes;
    std::chrono::steady_clock::time_point fetched;
    std::list<Key>::iterator place;
  };
  using Blocks = std::map<Key, Block>;

  // Marks blocks as being fetched, and lets go of the lock meanwhile. It ends also if the file system throws.
  class Claim {
   public:
    Claim(BlockCache& cache, std::unique_lock<std::mutex>& lock, std::set<Key> keys)
        : cache_(cache), lock_(lock), keys_(keys) {
      cache_.fetching_.merge(keys);
      lock_.unlock();
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      lock_.lock();
      for (const Key& key : keys_) cache_.fetching_.erase(key);
      cache_.fetched_.notify_all();
    }

   private:
    BlockCache& cache_;
    std::unique_lock<std::mutex>& lock_;
    std::set<Key> keys_;
  };

  absl::StatusOr<std::string> Fetch(std::unique_lock<std::mutex>& lock, const Source& source,
                                    const RandomAccessFile& file, int64_t first, int64_t end) {
    const int64_t size = options_.block_bytes;
    std::set<Key> keys;
    for (int64_t index = first; index < end; ++index) keys.emplace(source, index);
    std::string blocks;
    {
      const Claim claim(*this, lock, keys);
      const int64_t last = (end - 1) * size;
      blocks.resize(last - first * size + std::min(size, file.size() - last));
      SPOOL_RETURN_IF_ERROR(file.Read(first * size, absl::MakeSpan(blocks)));
    }
    for (const Key& key : keys) Keep(key, blocks.substr((key.second - first) * size, size));
    return blocks;
  }

  // Null if it is not kept, or is too old.
  const std::string* Use(const Key& key) {
    const auto found = kept_.find(key);
    if (found == kept_.end()) return nullptr;
    const auto age = std::chrono::ceil<std::chrono::milliseconds>(options_.clock() - found->second.fetched);
    if (options_.max_age.has_value() && age > *options_.max_age) {
      Drop(found);
      return nullptr;
    }
    by_use_.splice(by_use_.end(), by_use_, found->second.place);
    return &found->second.bytes;
  }

  void Keep(const Key& key, std::string bytes) {
    const int64_t size = std::ssize(bytes);
    std::list<Key> place = {key};
    kept_.emplace(key, Block{std::move(bytes), options_.clock(), place.begin()});
    by_use_.splice(by_use_.end(), place);
    for (used_ += size; used_ > options_.capacity_bytes;) Drop(kept_.find(by_use_.front()));
  }

  Blocks::iterator Drop(Blocks::iterator block) {
    used_ -= std::ssize(block->second.bytes);
    by_use_.erase(block->second.place);
    return kept_.erase(block);
  }

  BlockCacheOptions options_;
  std::mutex mutex_;
  std::condition_variable fetched_;
  Blocks kept_;
  // The one that was used longest ago comes first.
  std::list<Key> by_use_;
  std::set<Key> fetching_;
  int64_t used_ = 0;
  int64_t openings_ = 0;
};

class CachedFile final : public RandomAccessFile {
 public:
  CachedFile(std::shared_ptr<BlockCache> cache, const std::string& path, std::unique_ptr<RandomAccessFile> slow)
      : RandomAccessFile(slow->info()),
        cache_(std::move(cache)),
        source_(cache_->Admit(path, info())),
        slow_(std::move(slow)) {}

 private:
  absl::Status ReadRange(int64_t offset, absl::Span<char> bytes) const override {
    return cache_->Read(source_, *slow_, offset, bytes);
  }

  std::shared_ptr<BlockCache> cache_;
  BlockCache::Source source_;
  std::unique_ptr<RandomAccessFile> slow_;
};

class CachedFileSystem final : public FileSystem {
 public:
  CachedFileSystem(std::shared_ptr<FileSystem> slow, const BlockCacheOptions& options)
      : slow_(std::move(slow)), cache_(std::make_shared<BlockCache>(options)) {}

  absl::StatusOr<std::unique_ptr<RandomAccessFile>> Open(const std::string& path) override {
    absl::StatusOr<std::unique_ptr<RandomAccessFile>> file = slow_->Open(path);
    SPOOL_RETURN_IF_ERROR(file.status());
    return std::make_unique<CachedFile>(cache_, path, *std::move(file));
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override { return slow_->Stat(path); }
  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override { return slow_->List(path); }
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override { return slow_->Create(path); }
  absl::Status Rename(const std::string& from, const std::string& to) override { return slow_->Rename(from, to); }
  absl::Status Delete(const std::string& path) override { return slow_->Delete(path); }
  absl::Status MakeDirectory(const std::string& path) override { return slow_->MakeDirectory(path); }
  absl::Status Replace(const std::string& path, absl::FunctionRef<absl::Status(WritableFile&)> write) override {
    return slow_->Replace(path, write);
  }

 private:
  std::shared_ptr<FileSystem> slow_;
  std::shared_ptr<BlockCache> cache_;
};

}  // namespace

std::shared_ptr<FileSystem> WithBlockCache(std::shared_ptr<FileSystem> slow, const BlockCacheOptions& options) {
  return slow != nullptr ? std::make_shared<CachedFileSystem>(std::move(slow), options) : nullptr;
}

}  // namespace spool
