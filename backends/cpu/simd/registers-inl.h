// The register machine's arithmetic, with an example in each lane.
// It has no guard: it is included once for each instruction set.
#include <spool/backends/cpu/simd/kernels.h>
#include <spool/backends/cpu/simd/pack-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::internal::HWY_NAMESPACE {
namespace {

void RunLanes(RegisterOp op, absl::Span<const ScalarInstruction> instructions, double* registers) {
  using V = Pack<double>;
  switch (op) {
#define SPOOL_CASE(Name, expression)                                                           \
  case RegisterOp::k##Name:                                                                    \
    for (const ScalarInstruction instruction : instructions) {                                 \
      for (double* lane = registers; lane < registers + kRegisterLanes; lane += V::kLanes) {   \
        [[maybe_unused]] const V a = V::Load(lane + instruction.operands[0] * kRegisterLanes); \
        [[maybe_unused]] const V b = V::Load(lane + instruction.operands[1] * kRegisterLanes); \
        [[maybe_unused]] const V c = V::Load(lane + instruction.operands[2] * kRegisterLanes); \
        (expression).Store(lane + instruction.result * kRegisterLanes);                        \
      }                                                                                        \
    }                                                                                          \
    break;
    SPOOL_REGISTER_OPS(SPOOL_CASE)
#undef SPOOL_CASE
    case RegisterOp::kCall: break;
  }
}

}  // namespace
}  // namespace spool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
