// Pattern: a regular expression over UTF-8, which cuts text at its matches.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>

class Pattern {
 public:
  static absl::StatusOr<Pattern> Of(const std::string& expression);

  // Visits each match and each stretch between two, in order. None is empty.
  absl::Status Split(std::string_view text, absl::FunctionRef<absl::Status(std::string_view piece)> visit) const;

 private:
  std::shared_ptr<void> code_;
};
