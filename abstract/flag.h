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
  // A new flag, which shares nothing with any other.
  explicit Flag(bool value);

  // Its present value.
  bool Get() const;
  // Changes it, for all its copies.
  void Set(bool value) const;

 private:
  friend class internal::FlagLog;

  std::shared_ptr<std::atomic<bool>> value_;
};

namespace internal {

// What a traced function found in flags, and what it set them to. As with variables, tracing changes none.
class FlagLog {
 public:
  // While this lasts, this thread's uses of flags go to `log`. Its first read of each goes on to the log around it.
  class Scope {
   public:
    explicit Scope(FlagLog& log);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  // Whether the flags that the function read have those values now.
  bool StillHolds() const;
  // Whether they have them after its writes, so that a second call would do the same as the first.
  bool Repeats() const;
  // Whether the writes of this log and those of `other` would leave every flag the same.
  bool AgreesWith(const FlagLog& other) const;

  void ApplyWrites() const;

 private:
  friend class spool::Flag;

  struct Setting {
    Flag flag;
    bool value;
  };

  static const Setting* Find(const std::vector<Setting>& settings, const Flag& flag);
  bool Read(const Flag& flag);
  bool AfterWrites(const Flag& flag) const;

  FlagLog* outer_ = nullptr;
  std::vector<Setting> reads_;
  std::vector<Setting> writes_;
};

}  // namespace internal
}  // namespace spool
