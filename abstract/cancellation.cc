#include <spool/abstract/cancellation.h>

#include <algorithm>
#include <utility>

namespace spool {

constinit thread_local const internal::CancellationTokens* internal::current_tokens = nullptr;

CancellationToken::CancellationToken() : cancelled_(std::make_shared<std::atomic<bool>>(false)) {}

internal::CancellationTokens internal::CurrentTokens() {
  return current_tokens != nullptr ? *current_tokens : CancellationTokens();
}

bool internal::AnyCancelled(const CancellationTokens& tokens) {
  return std::ranges::any_of(tokens, &CancellationToken::cancelled);
}

absl::Status internal::WasCancelled() { return absl::CancelledError("cancelled"); }

CancellationScope::CancellationScope(const CancellationToken& token)
    : CancellationScope(internal::CancellationTokens{token}) {}

CancellationScope::CancellationScope(std::vector<CancellationToken> tokens)
    : tokens_(std::move(tokens)), outer_(internal::current_tokens) {
  if (outer_ != nullptr) tokens_.insert(tokens_.end(), outer_->begin(), outer_->end());
  internal::current_tokens = &tokens_;
}

}  // namespace spool
