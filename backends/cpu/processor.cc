#include <spool/backends/cpu/processor.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

namespace spool::internal {

ProcessorFeatures ProcessorFeatures::OfThisMachine() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_cpu_init();
  // Clang's builtin does not know F16C.
  unsigned unused = 0;
  unsigned ecx = 0;
  __get_cpuid(1, &unused, &unused, &ecx, &unused);
#define SPOOL_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  return {.sse4 = SPOOL_HAS("sse4.2") && SPOOL_HAS("pclmul") && SPOOL_HAS("aes"),
          .avx2 = SPOOL_HAS("avx2"),
          .fma = SPOOL_HAS("fma"),
          .bmi = SPOOL_HAS("bmi") && SPOOL_HAS("bmi2"),
          .f16c = (ecx & bit_F16C) != 0,
          .avx512 = SPOOL_HAS("avx512f") && SPOOL_HAS("avx512vl") && SPOOL_HAS("avx512dq") && SPOOL_HAS("avx512bw") &&
                    SPOOL_HAS("avx512cd"),
          .avx512_bf16 = SPOOL_HAS("avx512bf16")};
#undef SPOOL_HAS
#else
  return {};
#endif
}

InstructionSet ProcessorFeatures::widest() const {
  if (!sse4) return InstructionSet::kBaseline;
  if (!(avx2 && fma && bmi && f16c)) return InstructionSet::kSse4;
  return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
}

}  // namespace spool::internal
