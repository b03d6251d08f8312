// OpDef: an op as constant data.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/tensor.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <array>
#include <cstdint>

namespace spool {

class AbstractOperation;
class BatchedOp;
struct CpuKernel;
class GradientRule;

// What transforms may assume of an op.
enum class OpClass : uint8_t {
  kGeneral,      // Nothing.
  kElementwise,  // An element of the result depends only on the inputs' elements at that place. Inputs broadcast.
  kLinear,       // Linear in its floating inputs, taken together.
  kBilinear,     // Linear in each of its first two inputs. A third is broadcast and added to their product.
  kFused,        // Means the same as its decomposition, which transforms may use in its place.
  kCall,         // Runs a function, which may use variables and draw random numbers. Transforms look inside.
  kRandom,       // Makes an array of the shape in its `shape` attribute from a generator's key.
  kCollective,   // Linear, and other ranks take part in it. So it always runs, and in its turn.
  kState,        // Reads or writes variables. No derivative passes through a write.
};

// Where the elements of a view lie, in elements from the first of the tensor that it is a view of.
struct ViewLayout {
  Dims strides;
  int64_t offset = 0;
};

// Checks the inputs and attributes of `op`, and describes its results.
using ShapeRule = absl::Status (*)(const AbstractOperation& op, absl::Span<TensorSpec> outputs);
// Computes the results of `op` from other ops, in the current context.
using Decomposition = void (*)(const AbstractOperation& op, absl::Span<Tensor> outputs);
// Turns `layout` from that of the input of `op` into that of its result. False if the elements must be copied.
using ViewRule = bool (*)(const AbstractOperation& op, const Shape& result, ViewLayout& layout);

// Runs `op` on a whole batch: see transforms/batching.h.
using BatchRule = bool (*)(const BatchedOp& op, absl::Span<Tensor> outputs);

// How many inputs an op takes.
struct Arity {
  static constexpr int kAny = 1 << 30;

  constexpr Arity(int exactly) : least(exactly), most(exactly) {}
  constexpr Arity(int at_least, int at_most) : least(at_least), most(at_most) {}

  int least;
  int most;
};

// An op is known by the address of its definition, which must outlive every use.
struct OpDef {
  // For an op whose shape rule checks the number of results.
  static constexpr int kAnyOutputs = -1;
  // Built-in ops are numbered from 0 up to here, so that tables can be indexed by them.
  static constexpr int kMaxId = 256;
  static constexpr int kNoId = kMaxId;

  const char* name;
  int id = kNoId;
  OpClass op_class = OpClass::kGeneral;
  Arity inputs = 1;
  int outputs = 1;
  // All are required.
  std::array<const AttrKey*, 6> attrs = {};

  ShapeRule shape_rule = nullptr;
  ViewRule view = nullptr;
  Decomposition decomposition = nullptr;

  // An op from outside the built-in tables brings these with it.
  const CpuKernel* cpu_kernel = nullptr;
  const GradientRule* gradient = nullptr;
  BatchRule batching = nullptr;
};

// The ops that this folder defines take the first ids.
enum CoreOpId : int { kReadVariableId, kAssignVariablesId, kCallId, kNumCoreOps };

}  // namespace spool
