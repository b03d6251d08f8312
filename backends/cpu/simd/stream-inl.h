// Fills memory, and copies to it without bringing it into the cache.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

void Stream(const void* source, void* destination, int64_t bytes) {
  using V = Pack<float>;
  constexpr auto kVectorBytes = static_cast<int64_t>(V::kLanes * sizeof(float));
  const auto* from = static_cast<const char*>(source);
  auto* to = static_cast<char*>(destination);
  // Only whole aligned vectors can go past the cache.
  int64_t done = std::min(static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kVectorBytes), bytes);
  if (done > 0) std::memcpy(to, from, done);
  for (V vector; done + kVectorBytes <= bytes; done += kVectorBytes) {
    std::memcpy(&vector.raw, from + done, kVectorBytes);
    hn::Stream(vector.raw, V::Tag(), reinterpret_cast<float*>(to + done));
  }
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

void FillLines(uint64_t pattern, int64_t lines, void* destination) {
  const hn::ScalableTag<uint64_t> tag;
  auto* const words = static_cast<uint64_t*>(destination);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < 8 * lines; i += hn::MaxLanes(tag)) hn::StoreU(hn::Set(tag, pattern), tag, words + i);
}

void InstallStream(SimdKernels& kernels) {
  kernels.fill = FillLines;
  kernels.stream = Stream;
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
