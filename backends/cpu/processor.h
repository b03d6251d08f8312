// What the processor can do, and which kernels it can therefore run.
#pragma once

#include <spool/backends/cpu/instruction_set.h>

namespace spool::internal {

// A virtual machine may offer any mix of these.
struct ProcessorFeatures {
  static ProcessorFeatures OfThisMachine();

  // Each set needs all that Highway lets the compiler use for it.
  InstructionSet widest() const;

  // With PCLMUL and AES.
  bool sse4 = false;
  bool avx2 = false;
  bool fma = false;
  // BMI and BMI2.
  bool bmi = false;
  bool f16c = false;
  // F, VL, DQ, BW and CD.
  bool avx512 = false;
  bool avx512_bf16 = false;
};

}  // namespace spool::internal
