#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/devices/ranks/shares.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {

int64_t Shares::CountParts(int64_t examples) const {
  int64_t parts = ranks_.size();
  while (examples % parts != 0) --parts;
  return parts;
}

int64_t Shares::StartOf(int64_t rank, int64_t examples) const {
  return rank * (examples / ranks_.size()) + std::min(rank, examples % ranks_.size());
}

Tensor Shares::Cut(const Tensor& x) const {
  const int64_t examples = x.dim(0);
  if (!ranks_.home()) return Slice(x, 0, StartOf(ranks_.rank(), examples), StartOf(ranks_.rank() + 1, examples));
  if (examples == 0) return x;
  const int64_t parts = CountParts(examples);
  return Take(x, Remainder(ranks_.RankTensor(), parts) * (examples / parts) + Arange(examples / parts));
}

Tensor Shares::Weight(int64_t examples) const {
  const double ranks = ranks_.size();
  if (examples % ranks_.size() == 0) return Immediate(1, DType::kF64);
  if (ranks_.home()) {
    const int64_t parts = CountParts(examples);
    return Cast(ranks_.RankTensor() < parts, DType::kF64) * (ranks / static_cast<double>(parts));
  }
  const int64_t own = StartOf(ranks_.rank() + 1, examples) - StartOf(ranks_.rank(), examples);
  return Immediate(static_cast<double>(own) * ranks / static_cast<double>(examples), DType::kF64);
}

Tensor Shares::Note(int64_t examples) {
  TensorList cells;
  {
    const std::lock_guard lock(mutex_);
    latest_ = examples;
    std::erase_if(followers_,
                  [](const Tensor& cell) { return cast<VariableCell>(cell.handle())->holders().expired(); });
    cells.assign(followers_.begin(), followers_.end());
  }
  for (const Tensor& cell : cells) {
    if (Tensor done = OpCall(ops::kAssignVariables, cell, Weight(examples)).Run(); CarriesError(done)) return done;
  }
  return {};
}

Variable Shares::Follow(Device device) {
  const std::lock_guard lock(mutex_);
  Variable weight(ToDevice(Weight(latest_), ranks_.home() ? ranks_.home() : device));
  if (!CarriesError(weight.cell())) followers_.push_back(weight.cell());
  return weight;
}

Tensor Shares::CountsOnce() {
  if (!ranks_.home()) return Immediate(1, DType::kF64);
  std::call_once(followed_, [this] {
    // The variable must really be created, even inside a trace.
    const ContextScope plain(DefaultContext());
    own_follower_ = Follow(ranks_.home());
  });
  return Cast(own_follower_ > 0, DType::kF64);
}

}  // namespace spool::internal
