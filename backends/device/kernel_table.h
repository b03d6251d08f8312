// KernelTable: a device's kernels for each built-in op, best first.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/ops/op_list.h>

#include <array>
#include <initializer_list>

namespace spool::internal {

template <class Kernel>
class KernelTable {
 public:
  // Whether a kernel takes the op's attributes, dtypes, shapes and strides. The op has not passed its shape rule yet,
  // and has no strides while it is being compiled.
  using Predicate = bool (*)(const AbstractOperation& op);

  // Adds a candidate for each of the ops, behind those that they have. Without a predicate, it takes every call.
  constexpr void Add(std::initializer_list<int> ids, Kernel kernel, Predicate applies = nullptr) {
    for (const int id : ids) candidates_[id].at(counts_[id]++) = {kernel, applies};
  }

  // Null if no candidate takes `op`, which leaves its decomposition.
  const Kernel* Find(const AbstractOperation& op) const {
    const int id = op.def().id;
    for (int i = 0; id < ops::kNumBuiltInOps && i < counts_[id]; ++i) {
      const Candidate& candidate = candidates_[id][i];
      if (candidate.applies == nullptr || candidate.applies(op)) return &candidate.kernel;
    }
    return nullptr;
  }

 private:
  static constexpr int kMaxCandidates = 2;

  struct Candidate {
    Kernel kernel;
    Predicate applies;
  };

  std::array<std::array<Candidate, kMaxCandidates>, ops::kNumBuiltInOps> candidates_ = {};
  std::array<uint8_t, ops::kNumBuiltInOps> counts_ = {};
};

}  // namespace spool::internal
