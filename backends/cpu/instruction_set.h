// The instruction sets that the kernels are compiled for.
#pragma once

#include <cstdint>

namespace spool {

// The first is what the compiler's own flags give, such as NEON on aarch64. The rest are for x86.
enum class InstructionSet : uint8_t { kBaseline, kSse4, kAvx2, kAvx512 };

}  // namespace spool
