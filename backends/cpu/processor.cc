#include <spool/backends/cpu/processor.h>
#include <spool/base/platform/cpuid.h>

#include <algorithm>

namespace spool::internal {

// The bits are those of Intel's Software Developer's Manual, volume 2A, under CPUID.
ProcessorFeatures ProcessorFeatures::OfThisMachine() {
  const auto has = [](uint64_t word, std::initializer_list<int> bits) {
    return std::ranges::all_of(bits, [&](int bit) { return (word >> bit & 1) != 0; });
  };
  // A virtual machine takes many microseconds to answer, so it is asked once.
  static const ProcessorFeatures features = [&]() -> ProcessorFeatures {
    const uint32_t first = Cpuid(1).ecx;
    const CpuidLeaf extended = Cpuid(7);
    const uint64_t saved = SavedRegisters();
    const bool avx = has(first, {28}) && has(saved, {1, 2});
    const bool avx512 = avx && has(saved, {5, 6, 7}) && has(extended.ebx, {16, 17, 28, 30, 31});
    return {.sse4 = has(first, {1, 19, 20, 25}),
            .avx2 = avx && has(extended.ebx, {5}),
            .fma = avx && has(first, {12}),
            .bmi = has(extended.ebx, {3, 8}),
            .f16c = avx && has(first, {29}),
            .avx512 = avx512,
            .avx512_bf16 = avx512 && extended.eax >= 1 && has(Cpuid(7, 1).eax, {5})};
  }();
  return features;
}

InstructionSet ProcessorFeatures::widest() const {
  if (!sse4) return InstructionSet::kBaseline;
  if (!(avx2 && fma && bmi && f16c)) return InstructionSet::kSse4;
  return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
}

}  // namespace spool::internal
