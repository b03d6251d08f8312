// The table from which every check of an op's derivatives, batching and layouts is made.
#pragma once

#include <spool/spool.h>

#include <functional>
#include <vector>

namespace spool {

using Tensors = std::vector<Tensor>;

struct OpEntry {
  // `f` must run it. An op may have several entries.
  const OpDef* op;
  // f64 or integer, inside the op's domain and away from its kinks.
  Tensors inputs;
  std::function<Tensor(const Tensors&)> f;
};

const std::vector<OpEntry>& OpTable();

// The entry's result, and the gradient of a weighted sum of it in each floating input.
Tensors WithGradients(const OpEntry& entry, const Tensors& inputs);

}  // namespace spool
