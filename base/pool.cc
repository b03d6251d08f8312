#include <spool/base/pool.h>

#include <absl/base/config.h>

#include <bit>
#include <utility>

namespace spool::internal {
namespace {

// AddressSanitizer can only see a use after free if blocks really are freed.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr size_t kBytesKeptPerThread = 0;
#else
constexpr size_t kBytesKeptPerThread = size_t{32} << 20;
#endif

}  // namespace

constinit thread_local Pool this_threads_pool;

struct Pool::Closer {
  ~Closer() {
    this_threads_pool.room_ = 0;
    for (FreeBlock*& head : this_threads_pool.heads_) {
      while (head != nullptr) Delete(std::exchange(head, head->next));
    }
  }
};

Pool::SizeClass Pool::LargeClassOf(size_t bytes) {
  return {kSmallClasses + std::bit_width(bytes - 1), std::bit_ceil(bytes)};
}

void* Pool::New(size_t bytes) {
  if (!std::exchange(opened_, true)) {
    thread_local const Closer closer;
    room_ = kBytesKeptPerThread;
  }
  return ::operator new (bytes, std::align_val_t{kLine});
}

void Pool::Delete(void* block) { ::operator delete (block, std::align_val_t{kLine}); }

}  // namespace spool::internal
