#include <spool/base/message.h>

namespace spool::internal {

std::string Join(std::initializer_list<Word> words) {
  std::string text;
  for (const Word& word : words) text += word.text;
  return text;
}

absl::Status Prefixed(std::string_view subject, const absl::Status& status) {
  return {status.code(), Text(subject, ": ", status.message())};
}

}  // namespace spool::internal
