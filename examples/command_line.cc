#include "command_line.h"

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/reflection.h>
#include <absl/strings/str_format.h>

#include <string>
#include <string_view>

#include "open_device.h"

ABSL_FLAG(std::string, device, "cpu", "cpu, cuda or cuda:N");

namespace {

void PrintFlag(const char* name) {
  const absl::CommandLineFlag* flag = absl::FindCommandLineFlag(name);
  const std::string value = flag->DefaultValue();
  absl::PrintF("  --%-14s %s%s\n", name, flag->Help(), value.empty() ? "" : " (default: " + value + ")");
}

absl::Status RunOnDevice(absl::FunctionRef<absl::Status()> run) {
  const absl::StatusOr<spool::Device> device = OpenDevice(absl::GetFlag(FLAGS_device));
  RETURN_IF_ERROR(device.status());
  const spool::DeviceScope scope(*device);
  return run();
}

}  // namespace

int RunExample(int argc, char** argv, const Usage& usage, absl::FunctionRef<absl::Status()> run) {
  // Abseil's own --help lists its internal flags too, and exits with a failure.
  for (const std::string_view argument : absl::MakeSpan(argv, argc)) {
    if (argument != "--help" && argument != "-h") continue;
    absl::PrintF("Usage: %s [--FLAG=VALUE...]\n%s\n\n", usage.program, usage.summary);
    for (const char* name : usage.flags) PrintFlag(name);
    PrintFlag("device");
    return 0;
  }
  // Someone may be watching through a pipe.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::vector<char*> unused = absl::ParseCommandLine(argc, argv);
  const absl::Status status =
      unused.size() > 1 ? absl::InvalidArgumentError(absl::StrFormat("unexpected argument %s; see --help", unused[1]))
                        : RunOnDevice(run);
  if (status.ok()) return 0;
  absl::FPrintF(stderr, "%s: %s\n", usage.program, status.message());
  // As a shell reports a program that Ctrl-C has ended.
  return absl::IsCancelled(status) ? 130 : 1;
}
