// StatisticsLog: lets a step that fails or is skipped take back what its forward pass did to running statistics.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/variable.h>

namespace spool::internal {

// While it lasts, it hears of this thread's calls of nn::AssignStatistics. At its end it takes them back.
class StatisticsLog {
 public:
  struct Entry {
    Variable variable;
    Tensor before;
  };

  StatisticsLog() : context_(CurrentContext()), outer_(std::exchange(ambient.statistics_log, this)) {}
  StatisticsLog(const StatisticsLog&) = delete;
  StatisticsLog& operator=(const StatisticsLog&) = delete;
  ~StatisticsLog();

  // Tells this thread's logs that `variable` is about to change.
  static void Note(const Variable& variable);

  const PooledVector<Entry>& entries() const { return entries_; }
  // Lets the changes so far stand.
  void Keep() { entries_.clear(); }

 private:
  AbstractContext& context_;
  StatisticsLog* outer_;
  PooledVector<Entry> entries_;
};

}  // namespace spool::internal
