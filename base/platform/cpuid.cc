#include <spool/base/platform/cpuid.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#elif defined(_M_X64)
#include <intrin.h>
#endif

namespace spool::internal {

CpuidLeaf Cpuid([[maybe_unused]] uint32_t leaf, [[maybe_unused]] uint32_t subleaf) {
  CpuidLeaf found;
#if defined(__x86_64__) || defined(__i386__)
  __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
#elif defined(_M_X64)
  int words[4];
  __cpuid(words, 0);
  if (leaf > static_cast<uint32_t>(words[0])) return found;
  __cpuidex(words, static_cast<int>(leaf), static_cast<int>(subleaf));
  found = {static_cast<uint32_t>(words[0]), static_cast<uint32_t>(words[1]), static_cast<uint32_t>(words[2]),
           static_cast<uint32_t>(words[3])};
#endif
  return found;
}

uint64_t SavedRegisters() {
  constexpr uint32_t kOsxsave = 1 << 27;
  if ((Cpuid(1).ecx & kOsxsave) == 0) return 0;
#if defined(__x86_64__) || defined(__i386__)
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return uint64_t{high} << 32 | low;
#elif defined(_M_X64)
  return _xgetbv(0);
#else
  return 0;
#endif
}

}  // namespace spool::internal
