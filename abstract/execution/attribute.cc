#include <spool/abstract/attribute.h>
#include <spool/abstract/function.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>

#include <absl/strings/escaping.h>

namespace spool {
namespace {

struct ValueText {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(const std::string& value) const {
    return '"' + internal::Printable(absl::Utf8SafeCEscape(value)) + '"';
  }
  std::string operator()(const FunctionPtr& value) const { return value != nullptr ? (*this)(value->name()) : "null"; }
  std::string operator()(const ResourcePtr& value) const { return value != nullptr ? value->Describe() : "null"; }
  std::string operator()(const auto& value) const { return internal::Text(value); }
};

}  // namespace

std::string ToString(Attrs attrs) {
  std::string text;
  for (const Attribute& attribute : attrs) {
    text +=
        internal::Text(text.empty() ? "" : ", ", attribute.key->name, "=", std::visit(ValueText(), attribute.value));
  }
  return "{" + text + "}";
}

void internal::AbandonResources(Attrs attrs, const absl::Status& cause) {
  for (const Attribute& attribute : attrs) {
    const auto* resource = std::get_if<ResourcePtr>(&attribute.value);
    if (resource != nullptr && *resource != nullptr) (*resource)->Abandon(cause);
  }
}

}  // namespace spool
