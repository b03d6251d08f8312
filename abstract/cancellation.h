// CancellationToken: lets one thread stop the work of others.
#pragma once

#include <spool/abstract/ambient.h>

#include <absl/status/status.h>

#include <atomic>
#include <memory>
#include <vector>

namespace spool {

// Copies refer to the same token. Once cancelled, it stays so.
class CancellationToken {
 public:
  CancellationToken();

  // Safe from any thread, and from a signal handler.
  void Cancel() const { *cancelled_ = true; }
  bool cancelled() const { return *cancelled_; }

 private:
  std::shared_ptr<std::atomic<bool>> cancelled_;
};

namespace internal {

// The tokens of all this thread's scopes.
CancellationTokens CurrentTokens();

bool AnyCancelled(const CancellationTokens& tokens);

// The status of work that a token has stopped.
absl::Status WasCancelled();

}  // namespace internal

// Ties the work that this thread starts to `token`, and to those of the scopes around this one. Once any is cancelled,
// queued ops, backward passes, compiled functions, collectives and optimizer steps end with a Cancelled error, and
// change no variable. A kernel that has begun runs to its end.
class CancellationScope {
 public:
  // The scope obeys one token, or several at once.
  [[nodiscard]] explicit CancellationScope(const CancellationToken& token);
  [[nodiscard]] explicit CancellationScope(std::vector<CancellationToken> tokens);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope() { internal::ambient.tokens = outer_; }

 private:
  internal::CancellationTokens tokens_;
  const internal::CancellationTokens* outer_;
};

// Whether a token of this thread's scopes is cancelled.
inline bool CancellationRequested() {
  return internal::ambient.tokens != nullptr && internal::AnyCancelled(*internal::ambient.tokens);
}

}  // namespace spool
