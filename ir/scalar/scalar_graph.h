// ScalarGraph: a computation on single numbers, with no branches. Its ops are the elementwise primitives.
#pragma once

#include <spool/base/pool.h>
#include <spool/ops/op_list.h>

#include <absl/types/span.h>

#include <array>
#include <bit>
#include <cstdint>

namespace spool::internal {

// A position in ScalarGraph::nodes.
using ScalarId = int32_t;
inline constexpr ScalarId kScalarZero = 0;

// The id of an elementwise op, or of Cast, which only ever rounds to f32, or else one of the two below.
using ScalarOp = uint8_t;
inline constexpr ScalarOp kScalarInput = 254;
inline constexpr ScalarOp kScalarConstant = 255;
static_assert(ops::kNumBuiltInOps <= kScalarInput);

struct ScalarSignature {
  uint8_t arity;
  bool predicate;
};

inline constexpr auto kScalarSignatures = [] {
  std::array<ScalarSignature, 256> table = {};
#define SPOOL_ENTRY(Name, arity, domain, form) table[ops::k##Name##Id] = {arity, Form::form == Form::kPredicate};
  SPOOL_ELEMENTWISE_OPS(SPOOL_ENTRY)
#undef SPOOL_ENTRY
  table[ops::kCastId] = {1, false};
  return table;
}();

inline int ArityOf(ScalarOp op) { return kScalarSignatures[op].arity; }
inline bool IsPredicate(ScalarOp op) { return kScalarSignatures[op].predicate; }

// A double holds every value: a bool as 0 or 1, and an f32 exactly.
struct ScalarNode {
  // It leaves the node unwritten, so that a tape can make room for many at no cost.
  ScalarNode() {}  // NOLINT(modernize-use-equals-default)
  ScalarNode(ScalarOp its_op, DType its_dtype, std::array<ScalarId, 3> its_operands = {})
      : op(its_op), dtype(its_dtype), operands(its_operands) {}

  static ScalarNode Constant(double value) {
    const auto halves = std::bit_cast<std::array<ScalarId, 2>>(value);
    return {kScalarConstant, DType::kF64, {halves[0], halves[1], 0}};
  }

  double constant() const { return std::bit_cast<double>(std::array{operands[0], operands[1]}); }
  absl::Span<const ScalarId> inputs() const { return {operands.data(), static_cast<size_t>(ArityOf(op))}; }
  bool operator==(const ScalarNode& other) const {
    return op == other.op && dtype == other.dtype && operands[0] == other.operands[0] &&
           operands[1] == other.operands[1] && operands[2] == other.operands[2];
  }

  ScalarOp op;
  // What the op computes in. The result of a predicate is a bool all the same.
  DType dtype;
  // Those that the op does not take are kScalarZero. A constant has its bits here.
  std::array<ScalarId, 3> operands;
};

// The first node is the constant 0, the inputs follow it, and every other node comes after its operands.
struct ScalarGraph {
  static ScalarId Input(int64_t position) { return static_cast<ScalarId>(position + 1); }

  ScalarId size() const { return static_cast<ScalarId>(nodes.size()); }
  bool operator==(const ScalarGraph&) const = default;

  int num_inputs = 0;
  PooledVector<ScalarNode> nodes = {};
  PooledVector<ScalarId> outputs = {};
};

// One op in f64, with the C library's functions.
double EvaluateScalar(ScalarOp op, double a, double b, double c);

// Arithmetic that gives numbers. ScalarBuilder has the same functions and gives nodes, so one template serves both.
struct ScalarArithmetic {
  using Value = double;

  static double Constant(double value) { return value; }
  static double Apply(ScalarOp op, DType dtype, double a, double b = 0, double c = 0) {
    const double result = op == ops::kMulId   ? a * b
                          : op == ops::kAddId ? a + b
                          : op == ops::kSubId ? a - b
                          : op == ops::kDivId ? a / b
                                              : EvaluateScalar(op, a, b, c);
    return dtype == DType::kF32 ? static_cast<float>(result) : result;
  }
  // sum + ChainProduct(a, b).
  static double AddProduct(double sum, double a, double b) { return a == 0 || b == 0 ? sum : sum + a * b; }
};

// Sets values[id] for each node. Those of the inputs must be there already.
template <class Arithmetic, class Value = typename Arithmetic::Value>
void ReplayScalars(Arithmetic& arithmetic, const ScalarGraph& graph, Value* values) {
  values[kScalarZero] = arithmetic.Constant(0);
  for (ScalarId id = ScalarGraph::Input(graph.num_inputs); id < graph.size(); ++id) {
    const ScalarNode& node = graph.nodes[id];
    const auto& [a, b, c] = node.operands;
    values[id] = node.op == kScalarConstant ? arithmetic.Constant(node.constant())
                                            : arithmetic.Apply(node.op, node.dtype, values[a], values[b], values[c]);
  }
}

}  // namespace spool::internal
