// ScalarTape: where the ops on Reals go while a lifted function runs on this thread.
#pragma once

#include <spool/ir/scalar/scalar_graph.h>
#include <spool/scalar/real_number.h>

#include <absl/status/status.h>

#include <string>
#include <vector>

namespace spool::internal {

// One call of a function, as it went. Nothing in it is merged or pruned.
struct ScalarTrace {
  bool operator==(const ScalarTrace&) const = default;

  ScalarGraph graph;
  // The comparisons that the function branched on, and a '0' or a '1' for each.
  std::vector<ScalarId> guards = {};
  std::string outcomes = {};
};

class ScalarTape {
 public:
  static constexpr ScalarId kMaxNodes = 1 << 26;

  // It is this thread's tape until it is destroyed.
  ScalarTape(absl::Span<const double> inputs, size_t expected_nodes);
  ScalarTape(const ScalarTape&) = delete;
  ScalarTape& operator=(const ScalarTape&) = delete;
  ~ScalarTape();

  Real Input(int position) const;
  void AddOutput(Real output);
  // The first misuse of a Real, if there was one.
  absl::Status status() const;
  // Each ends the recording.
  ScalarTrace TakeTrace();
  // One for each node.
  PooledVector<double> TakeValues();

  // What follows is for Real, and works on this thread's tape.

  static double ValueOf(Real x) { return x.value_; }
  // Whether `x` is this constant, and `other` may be used here.
  static bool Vanishes(Real x, double constant, Real other) {
    return x.is_constant() && x.value_ == constant && IsUsable(other);
  }
  // The result of an op, whose value is known.
  static Real Record(ScalarOp op, double value, Real a, Real b = {}, Real c = {});
  // Whether `x` is not 0.
  static bool Branch(Real x);
  // For a use of `x` that is an error even on its own tape.
  static void Refuse(Real x, const char* why);

 private:
  static bool IsUsable(Real x) { return x.is_constant() || (current_ != nullptr && current_->serial_ == x.serial_); }
  // Fails the tapes that are concerned, or else reports the error. Gives a NaN that belongs to no tape.
  static Real Stray(Real x);

  Real Tracked(double value, ScalarId id) const;
  ScalarId Append(const ScalarNode& node, double value);
  // Gives false if the tape is full.
  bool Grow();
  ScalarId IdOf(Real x);
  void Fail(const char* why);

  static constinit thread_local ScalarTape* current_;

  ScalarTape* outer_;
  uint32_t serial_ = 0;
  // The nodes and the values both have room for `capacity_`.
  ScalarTrace trace_;
  PooledVector<double> values_;
  ScalarId size_;
  ScalarId capacity_;
  // Another thread may set it.
  std::atomic<const char*> failure_ = nullptr;
  // The next of all the process's tapes.
  ScalarTape* next_ = nullptr;
};

}  // namespace spool::internal
