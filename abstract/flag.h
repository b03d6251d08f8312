// Flag: a setting that C++ code branches on, such as training mode, and that compiled functions follow.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

namespace spool {
namespace internal {
class FlagLog;
}  // namespace internal

// A shared bool: copies refer to the same one. A compiled function checks the flags that it read on every call, and has
// one trace for each of their settings. A plain bool that it captured would stay as it was at first.
class Flag {
 public:
  explicit Flag(bool value);

  bool Get() const;
  void Set(bool value) const;

 private:
  friend class internal::FlagLog;

  std::shared_ptr<std::atomic<bool>> value_;
};

namespace internal {

// What a traced function found in flags, and what it set them to. As with variables, tracing changes none.
class FlagLog {
 public:
  // While this lasts, this thread's uses of flags go to `log`.
  class Scope {
   public:
    explicit Scope(FlagLog& log);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    FlagLog* outer_;
  };

  bool StillHolds() const;
  void ApplyWrites() const;

 private:
  friend class spool::Flag;

  struct Setting {
    Flag flag;
    bool value;
  };

  static Setting* Find(std::vector<Setting>& settings, const Flag& flag);

  std::vector<Setting> reads_;
  std::vector<Setting> writes_;
};

}  // namespace internal
}  // namespace spool
