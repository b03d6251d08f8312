// What the tools share: their flags, their exit codes, and telling a file's format.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

struct Tool {
  std::string_view name;
  std::string_view usage;
  size_t num_files;
  absl::Status (*run)(const std::vector<std::string>& files);
};

// Loads the plugins, and runs the tool. Gives 0, or 1 for a failure, or 2 for wrong arguments.
int RunTool(const Tool& tool, int argc, char** argv);

// The first few bytes of a file. They are empty if it cannot be read.
std::string StartOf(const std::string& path);
