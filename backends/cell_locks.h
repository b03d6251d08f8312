// CellLocks: for a kernel that updates variables in place.
#pragma once

#include <spool/abstract/operation.h>
#include <spool/abstract/variable_cell.h>

#include <algorithm>

namespace spool::internal {

// Holds the locks of all the variables of an op, so that no reader takes a tensor that is being written over.
class CellLocks {
 public:
  explicit CellLocks(const AbstractOperation& op) {
    for (int i = 0; i < op.num_inputs(); ++i) {
      if (const auto* cell = dyn_cast<VariableCell>(op.input(i).handle())) cells_.push_back(cell);
    }
    // In one order for everybody, so that two updates cannot wait for each other.
    std::ranges::sort(cells_);
    distinct_ = std::adjacent_find(cells_.begin(), cells_.end()) == cells_.end();
    if (!distinct_) cells_.clear();
    for (const VariableCell* cell : cells_) cell->mutex().lock();
  }
  CellLocks(const CellLocks&) = delete;
  CellLocks& operator=(const CellLocks&) = delete;
  ~CellLocks() {
    for (const VariableCell* cell : cells_) cell->mutex().unlock();
  }

  // If not, nothing is locked.
  bool distinct() const { return distinct_; }

 private:
  PooledVector<const VariableCell*> cells_;
  bool distinct_;
};

}  // namespace spool::internal
