// Builds the text of errors from strings, numbers, dtypes, shapes and tensors.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

#include <initializer_list>
#include <string>
#include <string_view>

// Returns the status of `expression` from the enclosing function, unless it is OK.
#define SPOOL_RETURN_IF_ERROR(expression)                                          \
  do {                                                                             \
    if (absl::Status spool_status = (expression); !spool_status.ok()) [[unlikely]] \
      return spool_status;                                                         \
  } while (false)

#ifdef __GNUC__
#define SPOOL_COLD [[gnu::cold, gnu::noinline]]
#else
#define SPOOL_COLD
#endif

namespace spool::internal {

// One part of a message. A tensor is written as its dtype and shape.
struct Word {
  Word(const char* part) : text(part) {}
  Word(std::string part) : text(std::move(part)) {}
  Word(std::string_view part) : text(part) {}
#ifndef ABSL_USES_STD_STRING_VIEW
  Word(absl::string_view part) : text(part) {}
#endif
  template <class T>
  requires(!std::is_arithmetic_v<T> && requires(const T& part) { ToString(part); }) Word(const T& part) {
    if constexpr (requires { part.spec(); }) {
      text = ToString(part.spec());
    } else {
      text = ToString(part);
    }
  }
  template <class T>
  requires std::is_arithmetic_v<T> Word(T number) : text(absl::StrCat(number)) {}

  std::string text;
};

std::string Join(std::initializer_list<Word> words);

template <class... Parts>
SPOOL_COLD std::string Text(const Parts&... parts) {
  return Join({Word(parts)...});
}

template <class... Parts>
SPOOL_COLD absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(Text(parts...));
}

// The same error, reading "subject: message".
absl::Status Prefixed(std::string_view subject, const absl::Status& status);

// Marks an error that every rank meets at the same point. The ranks stay in step, so their communicator stays whole.
absl::Status Unanimous(absl::Status error);
bool IsUnanimous(const absl::Status& error);

}  // namespace spool::internal
