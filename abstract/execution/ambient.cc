#include <spool/abstract/execution/captured_ambient.h>
#include <spool/base/message.h>

#include <absl/cleanup/cleanup.h>

namespace spool {

std::string ToString(const Origin& origin) {
  return internal::Text(origin.derivative ? "derivative of " : "", origin.function != nullptr ? origin.function : "");
}

namespace internal {

constinit thread_local Ambient ambient;

CapturedAmbient::CapturedAmbient() : device_(ambient.device), policy_(ambient.policy), tokens_(CurrentTokens()) {
  std::fegetenv(&mode_);
}

void CapturedAmbient::Run(absl::FunctionRef<void()> work) const {
  std::fenv_t own_mode;
  std::fegetenv(&own_mode);
  const absl::Cleanup restore = [&, own = ambient] {
    ambient = own;
    std::fesetenv(&own_mode);
  };
  ambient = {.origin = {}, .device = device_, .policy = policy_, .tokens = &tokens_};
  std::fesetenv(&mode_);
  work();
}

}  // namespace internal
}  // namespace spool
