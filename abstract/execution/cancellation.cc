#include <spool/abstract/cancellation.h>

#include <algorithm>
#include <utility>

namespace spool {

CancellationToken::CancellationToken() : cancelled_(std::make_shared<std::atomic<bool>>(false)) {}

internal::CancellationTokens internal::CurrentTokens() {
  return ambient.tokens != nullptr ? *ambient.tokens : CancellationTokens();
}

bool internal::AnyCancelled(const CancellationTokens& tokens) {
  return std::ranges::any_of(tokens, &CancellationToken::cancelled);
}

absl::Status internal::WasCancelled() { return absl::CancelledError("cancelled"); }

CancellationScope::CancellationScope(const CancellationToken& token)
    : CancellationScope(internal::CancellationTokens{token}) {}

CancellationScope::CancellationScope(std::vector<CancellationToken> tokens)
    : tokens_(std::move(tokens)), outer_(internal::ambient.tokens) {
  if (outer_ != nullptr) tokens_.insert(tokens_.end(), outer_->begin(), outer_->end());
  internal::ambient.tokens = &tokens_;
}

}  // namespace spool
