// What the examples' main functions share.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <initializer_list>

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

struct Usage {
  const char* program;
  const char* summary;
  // The flags that --help lists. Every example takes --device too.
  std::initializer_list<const char*> flags;
};

// Parses the flags, and calls `run` with the chosen device as the default. Gives the exit status.
int RunExample(int argc, char** argv, const Usage& usage, absl::FunctionRef<absl::Status()> run);
