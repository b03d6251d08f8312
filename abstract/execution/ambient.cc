#include <spool/abstract/execution/captured_ambient.h>
#include <spool/base/message.h>

#include <absl/cleanup/cleanup.h>

namespace spool {

std::string ToString(const Origin& origin) {
  const std::string layer = origin.layer != nullptr ? internal::Text("layer ", origin.layer, ": ") : "";
  return internal::Text(layer, origin.derivative ? "derivative of " : "",
                        origin.function != nullptr ? origin.function : "");
}

namespace internal {

constinit thread_local Ambient ambient;

CapturedAmbient::CapturedAmbient() : device_(ambient.device), policy_(ambient.policy), tokens_(CurrentTokens()) {}

void CapturedAmbient::Run(absl::FunctionRef<void()> work) const {
  const FloatingPointMode own_mode;
  const absl::Cleanup restore = [&, own = ambient] {
    ambient = own;
    own_mode.Apply();
  };
  ambient = {.origin = {}, .device = device_, .policy = policy_, .tokens = &tokens_};
  mode_.Apply();
  work();
}

}  // namespace internal
}  // namespace spool
