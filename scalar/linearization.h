// Linearization: the slopes of a scalar graph at one point, and their products with vectors, in either mode.
#pragma once

#include <spool/ir/scalar/scalar_graph.h>
#include <spool/scalar/slopes.h>

#include <algorithm>

namespace spool::internal {

// Arithmetic is ScalarArithmetic, for numbers now, or ScalarBuilder, for a graph that computes them. For both, a value
// of 0 is zero.
template <class Arithmetic>
class Linearization {
 public:
  using Value = typename Arithmetic::Value;

  // An entry of a sparse matrix with a row for each vector.
  struct Seed {
    int64_t row;
    size_t column;
    Value value;
  };

  // Each row of `seeds`, which are in the order of their rows, has a column for each of the nodes `from`. The result
  // has one for each of `to`. Forward, those are inputs and outputs, and otherwise the reverse.
  struct Product {
    bool forward;
    absl::Span<const ScalarId> from;
    absl::Span<const ScalarId> to;
    int64_t rows;
    absl::Span<const Seed> seeds;
  };

  // `values` has one for each node. Only the `moving` inputs have derivatives.
  Linearization(Arithmetic& arithmetic, const ScalarGraph& graph, const Value* values,
                absl::Span<const ScalarId> moving)
      : size_(graph.size()) {
    PooledVector<uint8_t> moves(size_);
    for (const ScalarId input : moving) moves[input] = true;
    edges_.reserve(2 * static_cast<size_t>(size_));
    for (ScalarId id = ScalarGraph::Input(graph.num_inputs); id < size_; ++id) {
      const ScalarNode& node = graph.nodes[id];
      for (int i = 0; i < 3 && node.op != kScalarConstant; ++i) {
        if (!moves[node.operands[i]]) continue;
        edges_.push_back({node.operands[i], id, Slope(arithmetic, node, i, values, values[id])});
        moves[id] = !IsPredicate(node.op);
      }
    }
  }

  // Takes a sweep for each row.
  PooledVector<Value> ByRows(Arithmetic& arithmetic, const Product& product) const {
    PooledVector<Value> result;
    result.reserve(product.rows * product.to.size());
    PooledVector<Value> derivatives;
    auto seed = product.seeds.begin();
    for (int64_t row = 0; row < product.rows; ++row) {
      derivatives.assign(size_, 0);
      for (; seed != product.seeds.end() && seed->row == row; ++seed) {
        Value& sum = derivatives[product.from[seed->column]];
        sum = arithmetic.AddProduct(sum, seed->value, arithmetic.Constant(1));
      }
      Sweep(arithmetic, product.forward, derivatives.data());
      for (const ScalarId id : product.to) result.push_back(derivatives[id]);
    }
    return result;
  }

  // Gives the same by the other mode, with a sweep for each column of the result.
  PooledVector<Value> ByColumns(Arithmetic& arithmetic, const Product& product) const {
    PooledVector<Value> result(product.rows * product.to.size());
    PooledVector<Value> derivatives;
    for (size_t column = 0; column < product.to.size(); ++column) {
      derivatives.assign(size_, 0);
      derivatives[product.to[column]] = arithmetic.Constant(1);
      Sweep(arithmetic, !product.forward, derivatives.data());
      for (const Seed& seed : product.seeds) {
        Value& sum = result[seed.row * product.to.size() + column];
        sum = arithmetic.AddProduct(sum, seed.value, derivatives[product.from[seed.column]]);
      }
    }
    return result;
  }

 private:
  struct Edge {
    ScalarId operand;
    ScalarId result;
    Value slope;
  };

  Value Slope(Arithmetic& arithmetic, const ScalarNode& node, int operand, const Value* values, Value result) {
    // Most nodes are sums and products, which are not worth a graph each.
    if (node.op == ops::kMulId) return values[node.operands[1 - operand]];
    if (node.op == ops::kAddId) return arithmetic.Constant(1);
    if (node.op == ops::kSubId) return arithmetic.Constant(operand == 0 ? 1 : -1);
    const ScalarGraph& slope = SlopeOf(node.op, operand);
    scratch_.resize(std::max<size_t>(scratch_.size(), slope.size()));
    for (int i = 0; i < 3; ++i) scratch_[ScalarGraph::Input(i)] = values[node.operands[i]];
    scratch_[ScalarGraph::Input(3)] = result;
    // The rule's condition is a bool, and a Real's may be any number.
    if (node.op == ops::kWhereId)
      scratch_[ScalarGraph::Input(0)] = arithmetic.Apply(ops::kNotEqualId, DType::kF64, values[node.operands[0]]);
    ReplayScalars(arithmetic, slope, scratch_.data());
    return scratch_[slope.outputs[0]];
  }

  void Sweep(Arithmetic& arithmetic, bool forward, Value* derivatives) const {
    const auto pass = [&](ScalarId from, ScalarId to, Value slope) {
      if (derivatives[from] != 0) derivatives[to] = arithmetic.AddProduct(derivatives[to], derivatives[from], slope);
    };
    if (forward) {
      for (const Edge& edge : edges_) pass(edge.operand, edge.result, edge.slope);
    } else {
      for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) pass(edge->result, edge->operand, edge->slope);
    }
  }

  ScalarId size_;
  PooledVector<Edge> edges_;
  PooledVector<Value> scratch_;
};

}  // namespace spool::internal
