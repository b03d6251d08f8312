// Linearization: the slopes of a scalar graph at one point, and their products with vectors, in either mode.
#pragma once

#include <spool/base/platform/intrinsics.h>
#include <spool/ir/scalar/scalar_graph.h>
#include <spool/scalar/slopes.h>

#include <algorithm>
#include <cmath>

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
    edges_.resize(3 * static_cast<size_t>(size_));
    size_t count = 0;
    for (ScalarId id = ScalarGraph::Input(graph.num_inputs); id < size_; ++id) {
      const ScalarNode& node = graph.nodes[id];
      for (int i = 0; i < ArityOf(node.op); ++i) {
        if (!moves[node.operands[i]]) continue;
        Edge& edge = edges_[count++];
        edge.operand = node.operands[i];
        edge.result = id;
        edge.slope = Slope(arithmetic, node, i, values, values[id]);
        moves[id] = !IsPredicate(node.op);
      }
    }
    edges_.resize(count);
  }

  // Eliminates each node that has only one edge in, or only one out, by multiplying that into its other edges. This is
  // done once, and each sweep then has fewer edges. The ends of `product` stay.
  void Contract(Arithmetic& arithmetic, const Product& product) {
    constexpr int kPasses = 6;
    for (int pass = 0; pass < kPasses; ++pass) {
      const bool forward = pass % 2 == 1;
      const auto near = forward ? &Edge::operand : &Edge::result;
      const auto far = forward ? &Edge::result : &Edge::operand;
      PooledVector<ScalarId> degrees(size_);
      for (const Edge& edge : edges_) ++degrees[edge.*far];
      for (const absl::Span<const ScalarId> ends : {product.from, product.to}) {
        for (const ScalarId id : ends) degrees[id] = 0;
      }
      // For a node that is eliminated: the edge that joins it to one which stays.
      PooledVector<const Edge*> joins(size_);
      if (!forward) std::ranges::reverse(edges_);
      for (Edge& edge : edges_) {
        if (const Edge* join = joins[edge.*near]) {
          edge.slope = arithmetic.AddProduct(0, join->slope, edge.slope);
          edge.*near = join->*near;
        }
        if (degrees[edge.*far] == 1) joins[edge.*far] = &edge;
      }
      std::erase_if(edges_, [&](const Edge& edge) { return degrees[edge.*far] == 1; });
      MergeParallelEdges(arithmetic);
    }
  }

  // Takes a sweep for each row.
  PooledVector<Value> ByRows(Arithmetic& arithmetic, const Product& product) const {
    PooledVector<Value> result(product.rows * product.to.size());
    auto seed = product.seeds.begin();
    const auto start = [&](int64_t row, const auto& derivative) {
      for (; seed != product.seeds.end() && seed->row == row; ++seed) {
        Value& sum = derivative(product.from[seed->column]);
        sum = arithmetic.AddProduct(sum, seed->value, arithmetic.Constant(1));
      }
    };
    const auto finish = [&](int64_t row, const auto& derivative) {
      for (size_t i = 0; i < product.to.size(); ++i) result[row * product.to.size() + i] = derivative(product.to[i]);
    };
    Sweep(arithmetic, product.forward, product.rows, start, finish);
    return result;
  }

  // Gives the same by the other mode, with a sweep for each column of the result.
  PooledVector<Value> ByColumns(Arithmetic& arithmetic, const Product& product) const {
    PooledVector<Value> result(product.rows * product.to.size());
    const auto start = [&](int64_t column, const auto& derivative) {
      derivative(product.to[column]) = arithmetic.Constant(1);
    };
    const auto finish = [&](int64_t column, const auto& derivative) {
      for (const Seed& seed : product.seeds) {
        Value& sum = result[seed.row * product.to.size() + column];
        sum = arithmetic.AddProduct(sum, seed.value, derivative(product.from[seed.column]));
      }
    };
    Sweep(arithmetic, !product.forward, std::ssize(product.to), start, finish);
    return result;
  }

 private:
  struct Edge {
    // It leaves the edge unwritten, so that room for many costs nothing.
    Edge() {}  // NOLINT(modernize-use-equals-default)

    ScalarId operand;
    ScalarId result;
    Value slope;
  };

  SPOOL_ALWAYS_INLINE Value Slope(Arithmetic& arithmetic, const ScalarNode& node, int operand, const Value* values,
                                  Value result) {
    // Most nodes are sums and products, which are not worth a graph each.
    if (node.op == ops::kMulId) return values[node.operands[1 - operand]];
    if (node.op == ops::kAddId) return arithmetic.Constant(1);
    if (node.op == ops::kSubId) return arithmetic.Constant(operand == 0 ? 1 : -1);
    if (node.op == ops::kDivId && operand == 0)
      return arithmetic.Apply(ops::kDivId, DType::kF64, arithmetic.Constant(1), values[node.operands[1]]);
    return SlopeByRule(arithmetic, node, operand, values, result);
  }

  Value SlopeByRule(Arithmetic& arithmetic, const ScalarNode& node, int operand, const Value* values, Value result) {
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

  void MergeParallelEdges(Arithmetic& arithmetic) {
    const auto ends = [](const Edge& edge) { return std::pair(edge.result, edge.operand); };
    std::ranges::stable_sort(edges_, {}, ends);
    for (const Edge& edge : std::exchange(edges_, {})) {
      if (edges_.empty() || ends(edges_.back()) != ends(edge)) {
        edges_.push_back(edge);
      } else {
        edges_.back().slope = arithmetic.AddProduct(edges_.back().slope, edge.slope, arithmetic.Constant(1));
      }
    }
  }

  // Makes `count` sweeps. Before and after each, a callback gets its number, and a function from a node to its
  // derivative.
  template <class Start, class Finish>
  void Sweep(Arithmetic& arithmetic, bool forward, int64_t count, const Start& start, const Finish& finish) const {
    // A sweep of numbers mostly waits for its last sum, so several go together.
    constexpr int64_t kTogether = std::is_same_v<Value, double> ? 4 : 1;
    const int64_t width = count > 1 ? kTogether : 1;
    PooledVector<Value> derivatives;
    for (int64_t first = 0; first < count; first += width) {
      derivatives.assign(size_ * width, 0);
      const auto for_each_sweep = [&](const auto& callback) {
        for (int64_t lane = 0; lane < std::min(width, count - first); ++lane)
          callback(first + lane, [&](ScalarId id) -> Value& { return derivatives[id * width + lane]; });
      };
      for_each_sweep(start);
      if (width == 1) {
        Propagate<1>(arithmetic, forward, derivatives.data());
      } else {
        Propagate<kTogether>(arithmetic, forward, derivatives.data());
      }
      for_each_sweep(finish);
    }
  }

  template <int64_t kWidth>
  void Propagate(Arithmetic& arithmetic, bool forward, Value* derivatives) const {
    const auto pass = [&](ScalarId from, ScalarId to, Value slope) {
      std::array<Value, kWidth> terms;
      std::copy_n(derivatives + from * kWidth, kWidth, terms.begin());
      Value* const sums = derivatives + to * kWidth;
      if constexpr (kWidth > 1) {
        // Plain products can use vectors, and are the same unless one is NaN.
        std::array<Value, kWidth> products;
        for (int64_t i = 0; i < kWidth; ++i) products[i] = terms[i] * slope;
        if (!std::isnan((products[0] + products[2]) + (products[1] + products[3]))) {
          for (int64_t i = 0; i < kWidth; ++i) sums[i] += products[i];
          return;
        }
      }
      for (int64_t i = 0; i < kWidth; ++i) {
        if (terms[i] != 0) sums[i] = arithmetic.AddProduct(sums[i], terms[i], slope);
      }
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
