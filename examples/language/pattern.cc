#include "pattern.h"

#include <absl/strings/str_replace.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "command_line.h"

absl::StatusOr<Pattern> Pattern::Of(const std::string& expression) {
  // PCRE2's own \s takes U+180E too, which Unicode no longer does.
  const std::string exact = absl::StrReplaceAll(
      expression, {{R"(\\)", R"(\\)"}, {R"(\s)", R"(\p{White_Space})"}, {R"(\S)", R"(\P{White_Space})"}});
  int error = 0;
  size_t where = 0;
  pcre2_code* const code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(exact.data()), exact.size(),
                                         PCRE2_UTF | PCRE2_UCP, &error, &where, nullptr);
  if (code == nullptr)
    return absl::InvalidArgumentError("PCRE2 refuses a pattern; it must be 10.40 or later, with Unicode");
  Pattern pattern;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

absl::Status Pattern::Split(std::string_view text, absl::FunctionRef<absl::Status(std::string_view)> visit) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  for (size_t start = 0; start < text.size();) {
    const int found =
        pcre2_match(static_cast<pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                    start, PCRE2_NOTEMPTY | (start > 0 ? PCRE2_NO_UTF_CHECK : 0), match.get(), nullptr);
    if (found == PCRE2_ERROR_NOMATCH) return visit(text.substr(start));
    if (found <= PCRE2_ERROR_UTF8_ERR1 && found >= PCRE2_ERROR_UTF8_ERR21)
      return absl::InvalidArgumentError("the text is not UTF-8");
    if (found < 0) return absl::ResourceExhaustedError("the tokenizer's pattern takes too long on this text");
    const size_t* const ends = pcre2_get_ovector_pointer(match.get());
    if (ends[0] > start) RETURN_IF_ERROR(visit(text.substr(start, ends[0] - start)));
    RETURN_IF_ERROR(visit(text.substr(ends[0], ends[1] - ends[0])));
    start = ends[1];
  }
  return absl::OkStatus();
}
