// ScalarBuilder: makes a ScalarGraph, and simplifies it as it grows.
#pragma once

#include <spool/ir/scalar/scalar_graph.h>

#include <optional>

namespace spool::internal {

// Folds constants, merges equal nodes, drops zeros and ones, and moves signs outwards. No value changes, except that
// x + 0 keeps the sign of a zero x.
class ScalarBuilder {
 public:
  using Value = ScalarId;

  explicit ScalarBuilder(absl::Span<const DType> inputs);
  // Its inputs are all f64.
  explicit ScalarBuilder(int64_t inputs) : ScalarBuilder(std::vector<DType>(inputs, DType::kF64)) {}

  ScalarId Constant(double value) { return Merged(ScalarNode::Constant(value)); }
  ScalarId Apply(ScalarOp op, DType dtype, ScalarId a, ScalarId b = kScalarZero, ScalarId c = kScalarZero);
  // sum + ChainProduct(a, b) in f64, except that a zero may come out with either sign.
  ScalarId AddProduct(ScalarId sum, ScalarId a, ScalarId b);

  // The graph, without the nodes that the outputs do not need. Its constants come straight after its inputs.
  ScalarGraph Finish(absl::Span<const ScalarId> outputs) const;

 private:
  std::optional<double> ConstantAt(ScalarId id) const;
  // The operand of a Neg, or else kScalarZero.
  ScalarId Negated(ScalarId id) const;
  ScalarId Sum(ScalarOp op, DType dtype, ScalarId a, ScalarId b);
  ScalarId Product(ScalarOp op, DType dtype, ScalarId a, ScalarId b);
  ScalarId Merged(const ScalarNode& node);
  ScalarId& SlotFor(const ScalarNode& node);

  ScalarGraph graph_;
  // An open hash table of the nodes, with -1 in its free slots.
  std::vector<ScalarId> slots_;
};

}  // namespace spool::internal
