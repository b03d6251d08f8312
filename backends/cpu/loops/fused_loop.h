// Runs a chain of elementwise ops as a register program, a tile at a time, with the precompiled loops.
#pragma once

#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/base/small_vector.h>

#include <array>
#include <cstdint>

namespace spool::internal {

// Its slots are the inputs, then the outputs, then the registers. The inputs broadcast to `shape`.
struct FusedLoop {
  enum class Variant : uint8_t {
    kAlone,
    kCast,
    kSummed,      // The third operand is added to the op's result.
    kActivation,  // It takes its operands as `argument` says.
    kPaired,      // The same, and the other op of its pair gives `second_result`.
  };

  // Which parts of an ActivationArgument there are. The factor is the second operand, and the addend is the third.
  struct Argument {
    bool scaled = false;
    bool shifted = false;
    bool negated = false;
  };

  struct Instruction {
    const OpDef* op;
    Variant variant = Variant::kAlone;
    Argument argument = {false, false, false};
    // The dtypes of the last operand and of the result.
    DType dtype;
    DType result_dtype;
    int32_t result;
    int32_t second_result = 0;
    std::array<int32_t, 3> operands = {};
  };

  Shape shape;
  int num_inputs = 0;
  PooledVector<DType> outputs = {};
  int num_slots = 0;
  // The size of the widest dtype in the loop.
  int64_t element_bytes = 1;
  // With none, a reduction reads the only input.
  PooledVector<Instruction> code = {};
  // Whether a reduction is of the squares of the output, which is f32, in f64.
  bool squared = false;
};

// One thread's registers and readers for one call.
class FusedRunner {
 public:
  // Positions count through the loop's shape with its axes in `order`.
  // The outputs go to tensors, unless they are only read.
  FusedRunner(const FusedLoop& loop, const CpuKernelCall& call, const Axes& order, bool only_read);
  FusedRunner(const FusedRunner&) = delete;
  FusedRunner& operator=(const FusedRunner&) = delete;
  ~FusedRunner();

  // Computes `count` elements of each output from `position`. They go to the start of destinations[i].
  void Run(int64_t position, int64_t count, void* const* destinations);

 private:
  // An input that is not dense in the order of the loop.
  struct Gathered {
    int input;
    StridedReader reader;
  };

  // An input that is, with the size of its elements.
  struct Dense {
    int input;
    const char* data;
    int64_t bytes;
  };

  char* Register(int64_t number) const { return scratch_ + number * tile_ * loop_.element_bytes; }
  void PointAtInputs(int64_t position, int64_t count);
  void RunPadded(int64_t count, void* const* destinations);
  void Execute(int64_t count, int64_t next_count);

  const FusedLoop& loop_;
  const CpuKernelCall& call_;
  // Whether inputs and outputs are copied through registers, so that every instruction works on whole vectors.
  bool padded_;
  // Whether outputs go from registers straight to main memory.
  bool streamed_;
  // Whether its one instruction can go from end to end.
  bool untiled_;
  PooledVector<Gathered> gathered_;
  SmallVector<Dense, 8> dense_;
  PooledVector<const void*> slots_;
  // The slots to prefetch, with the size of their elements.
  PooledVector<std::pair<int, int64_t>> prefetched_;
  int64_t tile_;
  // A register for each slot. That of an input with one element is full of it.
  char* scratch_;
};

// Fills the outputs of `call`, which are those of `loop`. They have one order in memory, and no gaps.
void RunFusedLoop(const FusedLoop& loop, const CpuKernelCall& call);

// Runs the Sum, Mean, Max or Min of `call` over the only output of `loop`, whose inputs `call` has. The result
// has the LeadingOrder of those.
void RunFusedReduction(const FusedLoop& loop, const CpuKernelCall& call);

}  // namespace spool::internal
