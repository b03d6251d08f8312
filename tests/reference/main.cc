#include <iostream>

#include "examples/open_device.h"
#include "tests/reference/cases.h"
#include "tests/served/server.h"

int main(int argc, char** argv) {
#ifdef SPOOL_EMULATED
  std::string name = "cuda";
#else
  std::string name = "cpu";
#endif
  constexpr std::string_view kFlag = "--device=";
  std::vector<std::string> paths;
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    argument.starts_with(kFlag) ? void(name = argument.substr(kFlag.size())) : paths.push_back(argument);
  }
  if (name == "remote" && !paths.empty()) return spool::RunCases(paths, spool::ServerThread().device());
  const absl::StatusOr<spool::Device> device = OpenDevice(name);
  if (device.ok() && !paths.empty()) return spool::RunCases(paths, *device);
  std::cerr << (device.ok() ? "Usage: spool_cases [--device=cpu|cuda|remote] FILE..." : device.status().message())
            << '\n';
  return 2;
}
