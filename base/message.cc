#include <spool/base/message.h>

namespace spool::internal {

constexpr char kUnanimousPayload[] = "spool/on every rank";

std::string Join(std::initializer_list<Word> words) {
  std::string text;
  for (const Word& word : words) text += word.text;
  return text;
}

absl::Status Prefixed(std::string_view subject, const absl::Status& status) {
  const absl::Status prefixed(status.code(), Text(subject, ": ", status.message()));
  return IsUnanimous(status) ? Unanimous(prefixed) : prefixed;
}

absl::Status Unanimous(absl::Status error) {
  error.SetPayload(kUnanimousPayload, {});
  return error;
}

bool IsUnanimous(const absl::Status& error) { return error.GetPayload(kUnanimousPayload).has_value(); }

}  // namespace spool::internal
