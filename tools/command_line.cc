#include "command_line.h"

#include <spool/io/file_systems/file.h>
#include <spool/plugin/plugin.h>
#ifdef SPOOL_HAS_REMOTE
#include <spool/plugin/remote.h>
#endif

#include <iostream>

namespace {

absl::Status LoadPlugins(const std::vector<std::string>& plugins) {
  for (const std::string& plugin : plugins) {
    if (const auto loaded = spool::LoadPlugin(plugin); !loaded.ok()) return loaded.status();
  }
#ifdef SPOOL_HAS_REMOTE
  // A plugin may have taken its schemes.
  spool::EnableRemoteFiles().IgnoreError();
#endif
  return absl::OkStatus();
}

}  // namespace

int RunTool(const Tool& tool, int argc, char** argv) {
  constexpr std::string_view kPluginFlag = "--plugin=";
  std::vector<std::string> plugins;
  std::vector<std::string> files;
  for (const std::string_view argument : absl::MakeSpan(argv + 1, argc - 1)) {
    if (argument == "--help" || argument == "-h") {
      std::cout << tool.usage;
      return 0;
    }
    const bool is_plugin = argument.starts_with(kPluginFlag);
    (is_plugin ? plugins : files).emplace_back(argument.substr(is_plugin ? kPluginFlag.size() : 0));
  }
  if (files.size() != tool.num_files) {
    std::cerr << tool.usage;
    return 2;
  }
  absl::Status status = LoadPlugins(plugins);
  if (status.ok()) status = tool.run(files);
  if (!status.ok()) std::cerr << tool.name << ": " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

std::string StartOf(const std::string& path) {
  const auto file = spool::internal::InputFile::Open(path);
  return file.ok() ? (*file)->Read(0, std::min<int64_t>((*file)->size(), 8)).value_or("") : "";
}
