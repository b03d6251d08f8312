#include <spool/abstract/cancellation.h>

#include <algorithm>
#include <utility>

namespace spool {

constinit thread_local const internal::CancellationTokens* internal::current_tokens = nullptr;

bool internal::AnyCancelled(const CancellationTokens& tokens) {
  return std::ranges::any_of(tokens, &CancellationToken::cancelled);
}

absl::Status internal::WasCancelled() { return absl::CancelledError("cancelled"); }

CancellationScope::CancellationScope(std::vector<CancellationToken> tokens)
    : tokens_(std::move(tokens)), outer_(internal::current_tokens) {
  if (outer_ != nullptr) tokens_.insert(tokens_.end(), outer_->begin(), outer_->end());
  internal::current_tokens = &tokens_;
}

}  // namespace spool
