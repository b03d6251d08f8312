// OpDef: an op as constant data.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/abstract/tensor.h>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/types/span.h>

#include <array>
#include <cstdint>

namespace spool {

class AbstractOperation;
class BatchedOp;
struct CpuKernel;
class GradientRule;
struct OpDef;

// What transforms may assume of an op.
enum class OpClass : uint8_t {
  kGeneral,      // Nothing.
  kElementwise,  // An element of the result depends only on the inputs' elements at that place. Inputs broadcast.
  kLinear,       // Linear in its floating inputs, taken together.
  kBilinear,     // Linear in each of its first two inputs. A third is broadcast and added to their product.
  kFused,        // Means the same as its decomposition, which transforms may use in its place.
  kRandom,       // Makes an array of the shape in its `shape` attribute from a generator's key, its first input.
};

// What an op does besides giving its results.
enum class Effects : uint8_t {
  kNone,
  kReadsVariable,
  kWritesVariables,  // No derivative passes through a write.
  kOrdered,          // It always runs, and in its turn: other ranks take part in it, or it is there in order to fail.
};

// Which input's memory a result may take, if nothing else refers to that input.
enum class Aliasing : uint8_t {
  kNone,
  kElementwise,  // The last result may take that of any input with its dtype and shape.
  kUpdate,       // Result i is input i with some elements changed, and may take its memory.
};

// What mixed precision does with an op.
enum class Precision : uint8_t {
  kAsGiven,
  kProduct,        // Rounds its f32 inputs.
  kMaskedProduct,  // The same, except for an optional fourth input, which is added to the product.
  kDecomposed,     // Goes on to its decomposition, which has products in it.
};

// Checks the inputs and attributes of `op`, and describes its results.
using ShapeRule = absl::Status (*)(const AbstractOperation& op, absl::Span<TensorSpec> outputs);
// Computes the results of `op` from other ops, in the current context.
using Decomposition = void (*)(const AbstractOperation& op, absl::Span<Tensor> outputs);

// Runs `op` on a whole batch: see ops/batching.h.
using BatchRule = bool (*)(const BatchedOp& op, absl::Span<Tensor> outputs);

namespace internal {

// Where the elements of a view lie, in elements from the first of the tensor that it is a view of.
struct ViewLayout {
  Dims strides;
  int64_t offset = 0;
};

// Turns `layout` from that of the input of `op` into that of its result. False if the elements must be copied.
using ViewRule = bool (*)(const AbstractOperation& op, const Shape& result, ViewLayout& layout);

// Calls one of the functions that an op holds. It may move from the inputs.
using RegionCall = absl::FunctionRef<TensorList(const AbstractFunction& function, absl::Span<Tensor> inputs)>;

// For an op whose work is to call the functions among its attributes.
struct Regions {
  // Does that work in the current context, with each call made through `call`. It may move from the inputs.
  void (*run)(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs, RegionCall call);
  // Whether the functions are traced, and so use nothing but their inputs. Others may capture tensors and variables.
  bool pure = true;
};

// How an update that has written over its first input is taken back.
struct Undo {
  // Copies the elements that `op` is about to change.
  Tensor (*save)(const AbstractOperation& op);
  // An update that takes the same attributes and inputs, with that copy in place of the last.
  const OpDef* restore;
};

// The ops that this folder defines take the first ids.
enum CoreOpId : int { kReadVariableId, kAssignVariablesId, kCallId, kNumCoreOps };

}  // namespace internal

// How many inputs an op takes.
struct Arity {
  // The `at_most` of an op that has no limit.
  static constexpr int kAny = 1 << 30;

  // A fixed number, or a range.
  constexpr Arity(int exactly) : least(exactly), most(exactly) {}
  constexpr Arity(int at_least, int at_most) : least(at_least), most(at_most) {}

  // Both ends count.
  int least;
  int most;
};

// An op is known by the address of its definition, which must outlive every use.
struct OpDef {
  // For an op whose shape rule checks the number of results.
  static constexpr int kAnyOutputs = -1;
  // Built-in ops are numbered from 0 up to here, so that tables can be indexed by them.
  static constexpr int kMaxId = 256;
  // The id of every other op.
  static constexpr int kNoId = kMaxId;

  // What errors and graph files call it.
  const char* name;
  // Leave it as it is for an op of your own.
  int id = kNoId;
  // What transforms may assume of it.
  OpClass op_class = OpClass::kGeneral;
  // How many tensors it takes, and how many it gives.
  Arity inputs = 1;
  int outputs = 1;
  // All are required, except those that have a default.
  std::array<const AttrKey*, 6> attrs = {};

  // Only an op with a decomposition may lack one.
  ShapeRule shape_rule = nullptr;
  // The view rule of a built-in op whose result can share its input's memory.
  internal::ViewRule view = nullptr;
  // It runs on a device that has no kernel for the op, and under a transform that has no rule.
  Decomposition decomposition = nullptr;

  // An op from outside the built-in tables brings these with it.
  const CpuKernel* cpu_kernel = nullptr;
  const GradientRule* gradient = nullptr;

  // Without one, Vmap goes by the op's class, and at worst runs it in a loop.
  BatchRule batching = nullptr;
  // What mixed precision does with it.
  Precision precision = Precision::kAsGiven;
  // What it does besides giving its results.
  Effects effects = Effects::kNone;
  // Which input's memory a result may take.
  Aliasing aliasing = Aliasing::kNone;
  // These two are for built-in ops: updates that can be taken back, and ops that hold functions.
  const internal::Undo* undo = nullptr;
  const internal::Regions* regions = nullptr;
  // What an OpCall runs in the op's place if an input is complex. So transforms and kernels see only real ops.
  Decomposition for_complex = nullptr;
  // Whether it can run on complex values all the same, since it only hands them on.
  bool takes_complex = false;

  // Whether its inputs include the cells of variables.
  constexpr bool uses_variables() const {
    return effects == Effects::kReadsVariable || effects == Effects::kWritesVariables;
  }
};

}  // namespace spool
