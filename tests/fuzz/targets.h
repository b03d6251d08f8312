// What the fuzzer runs. A target aborts, or lets a sanitizer do so, if Spool mishandles its input.
#pragma once

#include <spool/spool.h>

#include <string>
#include <string_view>
#include <vector>

namespace spool {

inline constexpr int64_t kFuzzMemoryLimit = 16 << 20;

struct FuzzTarget {
  const char* name;
  void (*run)(std::string_view input);
  // Valid inputs. Those that are files are written by Spool.
  std::vector<std::string> (*seeds)();
};

absl::Span<const FuzzTarget> FuzzTargets();

// Aborts if there is a character in it that could act on a terminal.
void RequirePrintable(std::string_view text);
// The same for the message of an error. Gives whether there is none.
bool Accepted(const absl::Status& status);

void FuzzOpArguments(std::string_view input);
std::vector<std::string> OpArgumentSeeds();
void FuzzCommands(std::string_view input);
std::vector<std::string> CommandSeeds();
void FuzzEinsum(std::string_view input);
std::vector<std::string> EinsumSeeds();

}  // namespace spool
