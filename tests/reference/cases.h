// Runs files of cases, as README.md here describes them, through the public API.
#pragma once

#include <spool/abstract/device.h>

#include <string>
#include <vector>

namespace spool {

// Only the inputs are put on `device`, so each op has to make its constants beside them. Gives the exit status.
int RunCases(const std::vector<std::string>& paths, Device device);

}  // namespace spool
