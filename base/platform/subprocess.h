// Runs another program.
#pragma once

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <string>

namespace spool::internal {

struct FinishedProgram {
  bool succeeded;
  // The start of what it wrote to its standard output and error.
  std::string output;
};

// No shell sees the arguments. The first is the program, which is looked for on the PATH unless it has a slash. It is
// an error only if the program cannot be started.
absl::StatusOr<FinishedProgram> RunProgram(absl::Span<const std::string> arguments);

}  // namespace spool::internal
