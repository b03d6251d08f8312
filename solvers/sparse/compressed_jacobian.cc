#include <spool/abstract/execution/deferral.h>
#include <spool/graph/graph_function.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/solvers/sparse/compressed_jacobian.h>
#include <spool/tape/recording.h>
#include <spool/transforms/vmap.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace spool::internal {
namespace {

constexpr int64_t kNoColour = -1;

// The rows that are to have reverse passes. The longest of the other rows, and the longest column among these, each
// need as many passes as they have entries, and this makes the sum least.
std::vector<bool> LongRows(const Sparsity& sparsity) {
  std::vector<int64_t> order(sparsity.num_rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return sparsity.row(i).size(); });
  std::vector<int64_t> heights(sparsity.num_columns);
  int64_t tallest = 0;
  int64_t fewest = INT64_MAX;
  size_t best = 0;
  for (size_t count = 0; count <= order.size() && tallest < fewest; ++count) {
    const auto next = count < order.size() ? sparsity.row(order[count]) : absl::Span<const int64_t>();
    if (tallest + std::ssize(next) < fewest) {
      fewest = tallest + std::ssize(next);
      best = count;
    }
    for (const int64_t column : next) tallest = std::max(tallest, ++heights[column]);
  }
  std::vector<bool> is_long(order.size());
  for (size_t i = 0; i < best; ++i) is_long[order[i]] = true;
  return is_long;
}

Sparsity RowsWhere(const Sparsity& sparsity, const std::vector<bool>& marks, bool mark) {
  Sparsity part{sparsity.num_columns};
  for (int64_t i = 0; i < sparsity.num_rows(); ++i) {
    if (marks[i] == mark) part.columns.insert(part.columns.end(), sparsity.row(i).begin(), sparsity.row(i).end());
    part.row_starts.push_back(std::ssize(part.columns));
  }
  return part;
}

Sparsity Transposed(const Sparsity& sparsity) {
  Sparsity turned{sparsity.num_rows(), std::vector<int64_t>(sparsity.num_columns + 1), sparsity.columns};
  for (const int64_t column : sparsity.columns) ++turned.row_starts[column + 1];
  std::partial_sum(turned.row_starts.begin(), turned.row_starts.end(), turned.row_starts.begin());
  std::vector<int64_t> ends = turned.row_starts;
  for (int64_t i = 0; i < sparsity.num_rows(); ++i) {
    for (const int64_t column : sparsity.row(i)) turned.columns[ends[column]++] = i;
  }
  return turned;
}

// Gives each row the first colour that no earlier row has with which it shares a column. Empty rows get none.
std::vector<int64_t> ColourRows(const Sparsity& sparsity) {
  std::vector<int64_t> colours(sparsity.num_rows(), kNoColour);
  // For each 64 colours, and for each column: which of them it has met.
  std::vector<std::vector<uint64_t>> met;
  for (int64_t i = 0; i < sparsity.num_rows(); ++i) {
    for (size_t word = 0; colours[i] == kNoColour && !sparsity.row(i).empty(); ++word) {
      if (word == met.size()) met.emplace_back(sparsity.num_columns);
      uint64_t used = 0;
      for (const int64_t column : sparsity.row(i)) used |= met[word][column];
      const int bit = std::countr_one(used);
      if (bit == 64) continue;
      colours[i] = static_cast<int64_t>(64 * word) + bit;
      for (const int64_t column : sparsity.row(i)) met[word][column] |= uint64_t{1} << bit;
    }
  }
  return colours;
}

Tensor SeedsOf(const std::vector<int64_t>& colours) {
  const int64_t count = colours.empty() ? 0 : std::ranges::max(colours) + 1;
  return Unsqueeze(Arange(count), 1) == Constant(colours);
}

}  // namespace

CompressedJacobian::CompressedJacobian(const Sparsity& sparsity, DType dtype) {
  // These outlive any trace that is running.
  const ContextScope below_transforms(BaseContext());
  const std::vector<bool> is_long = LongRows(sparsity);
  const std::vector<int64_t> of_columns = ColourRows(Transposed(RowsWhere(sparsity, is_long, false)));
  const std::vector<int64_t> of_rows = ColourRows(RowsWhere(sparsity, is_long, true));
  column_seeds_ = Cast(SeedsOf(of_columns), dtype);
  row_seeds_ = Cast(SeedsOf(of_rows), dtype);

  const int64_t first_reverse = column_seeds_.dim(0) * sparsity.num_rows();
  std::vector<int64_t> positions;
  positions.reserve(sparsity.columns.size());
  for (int64_t i = 0; i < sparsity.num_rows(); ++i) {
    for (const int64_t column : sparsity.row(i)) {
      positions.push_back(is_long[i] ? first_reverse + of_rows[i] * sparsity.num_columns + column
                                     : of_columns[column] * sparsity.num_rows() + i);
    }
  }
  positions_ = Constant(positions);
}

Tensor CompressedJacobian::Entries(const ClosedFunction& f, const Tensor& x) const {
  const auto flat = [&](absl::Span<Tensor> given) { return TensorList{f(given[0])}; };
  TensorList products;
  if (column_seeds_.dim(0) > 0) {
    const auto push = [&](absl::Span<Tensor> seed) { return FlatJvp("Jvp", flat, {x}, seed, {}).tangent; };
    const auto push_all = [&] { return FlatVmap("Vmap", push, {column_seeds_}, {})[0]; };
    // A fused value is computed again for each use that is not a map, which a long function could make costly.
    constexpr size_t kMaxFusedNodes = 64;
    products.push_back(GraphOf(f.function()).nodes.size() <= kMaxFusedNodes ? Fused(push_all) : push_all());
  }
  if (row_seeds_.dim(0) > 0) {
    Recording recording("Vjp", {}, {.persistent = true});
    Tensor watched = x;
    recording.Watch(watched);
    const Tensor y = recording.Run([&] { return f(watched); });
    const auto pull = [&](absl::Span<Tensor> seed) { return recording.PullBack({y}, seed); };
    products.push_back(FlatVmap("Vmap", pull, {row_seeds_}, {})[0]);
  }
  return products.empty() ? Zeros(0, x.dtype()) : TakeFromFront(Ravel(products), positions_);
}

}  // namespace spool::internal
