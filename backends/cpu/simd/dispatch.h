// Chooses among a file's copies of its kernels. Highway's own dispatch would need its library, whose start-up takes
// about as long as all the rest of a program's.
#pragma once

#include <spool/backends/cpu/simd/kernels.h>

// Defines the function `Name`, which calls the file's Install for an instruction set.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SPOOL_DISPATCH(Name, Kernels)                                                            \
  void Name(InstructionSet set, Kernels& kernels) {                                              \
    void (*const copies[])(Kernels&) = {&HWY_STATIC_DISPATCH(Install), HWY_CHOOSE_SSE4(Install), \
                                        HWY_CHOOSE_AVX2(Install), HWY_CHOOSE_AVX3(Install)};     \
    auto best = static_cast<int>(set);                                                           \
    while (copies[best] == nullptr) --best;                                                      \
    copies[best](kernels);                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)
