// The tables of ONNX's operators. Each is written with Spool's public functions.
#pragma once

#include <spool/onnx/import/call.h>

// The `run` of an operator that is one expression of the Call `c`.
#define SPOOL_RUN(...) [](const Call& c) -> Values { return __VA_ARGS__; }

namespace spool::internal::onnx {

struct Operator {
  enum Kind : uint8_t {
    kPure,      // With known inputs, its results are known.
    kOfShapes,  // Its results are known whatever its inputs.
    kHandsOn,   // It says itself which are.
  };

  const char* name;
  Values (*run)(const Call& call);
  // With spaces between. Any other is refused, since it could change the meaning.
  const char* attributes = "";
  // A bit for each input whose values it reads.
  uint8_t shape_inputs = 0;
  // The first opset in which it means what `run` does.
  int since = 1;
  Kind kind = kPure;
};

// Null if there is none.
const Operator* FindOperator(std::string_view name);

absl::Span<const Operator> ArrayOperators();
absl::Span<const Operator> AttentionOperators();
absl::Span<const Operator> ControlOperators();
absl::Span<const Operator> ElementwiseOperators();
absl::Span<const Operator> IndexOperators();
absl::Span<const Operator> NetworkOperators();
absl::Span<const Operator> QuantizedOperators();
absl::Span<const Operator> RecurrentOperators();
absl::Span<const Operator> ReductionOperators();
absl::Span<const Operator> ResamplingOperators();
absl::Span<const Operator> SelectionOperators();
absl::Span<const Operator> SignalOperators();
absl::Span<const Operator> WindowOperators();

// An operator that stands for a pattern of others. Its name is the pattern, whose letters are its inputs, from a on.
// Its attribute "axis" is the one axis of all the reductions there, and "steps" is what it stands for.
absl::Span<const Operator> FusedOperators();

// The Conv operator, on these inputs in place of the call's. The bias may be undefined.
Tensor Convolve(const Call& c, const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace spool::internal::onnx
