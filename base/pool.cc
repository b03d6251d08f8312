#include <spool/base/pool.h>

#include <absl/base/config.h>
#include <absl/cleanup/cleanup.h>

#include <bit>
#include <utility>

#ifdef SPOOL_POOL_IS_ON_THE_HEAP
#include <cxxabi.h>
#endif

namespace spool::internal {
namespace {

// AddressSanitizer can only see a use after free if blocks really are freed.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr size_t kBytesKeptPerThread = 0;
#else
constexpr size_t kBytesKeptPerThread = size_t{32} << 20;
#endif

}  // namespace

#ifdef SPOOL_POOL_IS_ON_THE_HEAP
Pool& ThisThreadsPool() {
  static constinit thread_local Pool* own = nullptr;
  const auto close = [](void* pool) {
    static_cast<Pool*>(pool)->Close();
    // The main thread keeps its storage, and may still use the pool.
    if (pool != own) delete static_cast<Pool*>(pool);
  };
  if (own == nullptr) abi::__cxa_thread_atexit(close, own = new Pool, nullptr);
  return *own;
}
#else
constinit thread_local Pool this_threads_pool;
#endif

void Pool::Close() {
  opened_ = true;
  room_ = 0;
  for (FreeBlock*& head : heads_) {
    while (head != nullptr) Delete(std::exchange(head, head->next));
  }
}

Pool::SizeClass Pool::LargeClassOf(size_t bytes) {
  return {kSmallClasses + std::bit_width(bytes - 1), std::bit_ceil(bytes)};
}

void* Pool::New(size_t bytes) {
  if (!std::exchange(opened_, true)) {
#ifndef SPOOL_POOL_IS_ON_THE_HEAP
    thread_local const absl::Cleanup closer = [this] { Close(); };
#endif
    room_ = kBytesKeptPerThread;
  }
  return ::operator new (bytes, std::align_val_t{kLine});
}

void Pool::Delete(void* block) { ::operator delete (block, std::align_val_t{kLine}); }

}  // namespace spool::internal
