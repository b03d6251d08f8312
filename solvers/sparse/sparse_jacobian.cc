#include <spool/graph/graph_function.h>
#include <spool/ops/create.h>
#include <spool/ops/cumulative.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/solvers/sparse/compressed_jacobian.h>
#include <spool/solvers/sparse_jacobian.h>

#include <deque>
#include <mutex>

namespace spool {
namespace internal {

// The structures that one function has had. It is asked with the graph of each call, so indices that the function
// captures may change.
class SparsityCache {
 public:
  struct Entry {
    FunctionPtr function;
    CompressedJacobian compressed;
    Tensor columns;
    Tensor row_starts;
  };

  // Null if `call` fails.
  std::shared_ptr<const Entry> For(PublicCall& call, const ClosedFunction& f, Device device) {
    if (call.failed()) return nullptr;
    const std::lock_guard lock(mutex_);
    for (const auto& entry : entries_) {
      if (entry->columns.device() == device && HaveSameSparsity(GraphOf(entry->function), GraphOf(f.function())))
        return entry;
    }
    const std::optional<Sparsity> sparsity = FindSparsity(call, f);
    if (!sparsity.has_value()) return nullptr;
    if (entries_.size() == kMaxEntries) entries_.pop_back();
    const ContextScope below_transforms(BaseContext());
    return entries_.emplace_front(std::make_shared<const Entry>(
        Entry{f.function(), CompressedJacobian(*sparsity, ArgumentsOf(f.function())[0].dtype),
              Constant(sparsity->columns), Constant(sparsity->row_starts)}));
  }

 private:
  static constexpr size_t kMaxEntries = 16;

  std::mutex mutex_;
  std::deque<std::shared_ptr<const Entry>> entries_;
};

std::shared_ptr<SparsityCache> NewSparsityCache() { return std::make_shared<SparsityCache>(); }

SparseMatrix FlatSparseJacobian(const char* function, SparsityCache& cache, FlatFunction flat,
                                absl::Span<const Tensor> x) {
  PublicCall call(function);
  const Tensor vector = RavelUnknowns(call, x);
  const ClosedFunction f(call, flat, x);
  const auto entry = cache.For(call, f, Zeros(0).device());
  if (call.failed()) return {call.error(), call.error(), call.error()};
  return {entry->compressed.Entries(f, vector), entry->columns, entry->row_starts, f.num_results(), vector.size()};
}

}  // namespace internal

Tensor ToDense(const SparseMatrix& matrix) {
  const internal::PublicCall call("ToDense", matrix.values, matrix.columns, matrix.row_starts);
  if (call.failed()) return call.error();
  // The row of an entry is the number of rows that end at or before it.
  const Tensor ends = Slice(matrix.row_starts, 0, 1, INT64_MAX);
  const Tensor endings = ScatterAdd(Zeros(matrix.values.size() + 1, DType::kI64), ends, OnesLike(ends), 0);
  const Tensor places = Slice(CumSum(endings, 0), 0, 0, -1) * matrix.num_columns + matrix.columns;
  const Tensor zeros = Flatten(Zeros({matrix.num_rows, matrix.num_columns}, matrix.values.dtype()));
  return Reshape(Scatter(zeros, places, matrix.values, 0), {matrix.num_rows, matrix.num_columns});
}

}  // namespace spool
