// ScatterReduce sorts the updates, so that the last one for each element, which Scatter keeps, stands for them all.
#include <spool/abstract/execution/public_call.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/ops/sort.h>

namespace spool {
namespace {

// The running products within each run of equal indices. Each round doubles the entries that one covers.
Tensor ProductsOfRuns(const Tensor& indices, Tensor products, int64_t axis) {
  for (int64_t done = 1; done < indices.dim(axis); done *= 2) {
    const Tensor same_run = Slice(indices, axis, done, INT64_MAX) == Slice(indices, axis, 0, -done);
    const Tensor later =
        Slice(products, axis, done, INT64_MAX) * Where(same_run, Slice(products, axis, 0, -done), true);
    products = Concat({Slice(products, axis, 0, done), later}, axis);
  }
  return products;
}

}  // namespace

Tensor ScatterReduce(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                     ScatterReduction reduction) {
  internal::PublicCall call("ScatterReduce", x, indices, updates);
  if (updates.shape() != indices.shape()) call.Refuse("the updates ", updates, " do not fit the indices ", indices);
  if (call.failed()) return call.error();
  // NaN sorts last, and so wins.
  if (reduction == ScatterReduction::kMin && IsFloating(x.dtype()))
    return -ScatterReduce(-x, indices, -updates, axis, ScatterReduction::kMax);
  const bool multiplies = reduction == ScatterReduction::kProd;
  const Tensor order = ArgSort(multiplies ? indices : updates, {axis, reduction == ScatterReduction::kMin});
  const Tensor places = TakeAlongAxis(indices, order, axis);
  const Tensor sorted = TakeAlongAxis(updates, order, axis);
  if (multiplies) return x * Scatter(OnesLike(x), places, ProductsOfRuns(places, sorted, axis), axis);
  return (reduction == ScatterReduction::kMax ? Maximum : Minimum)(x, Scatter(x, places, sorted, axis));
}

}  // namespace spool
