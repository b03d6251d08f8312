// What an x86 processor says of itself. On any other, all the bits are zero.
#pragma once

#include <cstdint>

namespace spool::internal {

struct CpuidLeaf {
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
};

// Zeros if the processor has no such leaf.
CpuidLeaf Cpuid(uint32_t leaf, uint32_t subleaf = 0);

// XCR0: the registers that the operating system saves when it switches threads.
uint64_t SavedRegisters();

}  // namespace spool::internal
