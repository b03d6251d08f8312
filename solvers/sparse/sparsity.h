// Which entries of a Jacobian can be other than zero.
#pragma once

#include <spool/solvers/iteration/closed_function.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace spool::internal {

// Compressed rows, as in SparseMatrix.
struct Sparsity {
  static constexpr int64_t kMaxEntries = 1 << 27;

  int64_t num_rows() const { return std::ssize(row_starts) - 1; }
  absl::Span<const int64_t> row(int64_t i) const {
    return absl::MakeConstSpan(columns).subspan(row_starts[i], row_starts[i + 1] - row_starts[i]);
  }
  std::vector<int64_t> RowOfEachEntry() const;

  int64_t num_columns = 0;
  std::vector<int64_t> row_starts = {0};
  std::vector<int64_t> columns = {};
};

// It follows from the ops of `f` and its integer constants, and from no other value. Gives nothing if `call` fails, or
// if there are more than `most` entries. With no such bound, more than kMaxEntries fail the call.
std::optional<Sparsity> FindSparsity(PublicCall& call, const ClosedFunction& f, std::optional<int64_t> most = {});

// Whether FindSparsity gives the same for the functions that have these graphs.
bool HaveSameSparsity(const Graph& a, const Graph& b);

}  // namespace spool::internal
