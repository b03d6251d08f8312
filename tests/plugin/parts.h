// Plugins that are linked into the tests.
#pragma once

#include <spool/plugin/abi.h>
#include <spool/plugin/conversions.h>

#include "tests/expect.h"

namespace spool {

struct PluginParts {
  absl::StatusOr<Plugin> Add() const {
    const auto pointers = [](const auto& parts) {
      std::vector<decltype(parts.data())> list;
      for (const auto& part : parts) list.push_back(&part);
      return list;
    };
    return AddPlugin({sizeof(SpoolPlugin), abi_version, "test", pointers(ops).data(), std::ssize(ops),
                      pointers(passes).data(), std::ssize(passes), pointers(file_systems).data(),
                      std::ssize(file_systems)});
  }

  std::vector<SpoolOp> ops = {};
  std::vector<SpoolPass> passes = {};
  std::vector<SpoolFileSystem> file_systems = {};
  int64_t abi_version = SPOOL_ABI_VERSION;
};

inline int Refuse(SpoolError* error, const absl::Status& status) {
  std::snprintf(error->message, sizeof(error->message), "%s", std::string(status.message()).c_str());
  return status.raw_code();
}

// Reads and writes mem:// through every callback.
SpoolFileSystem RelayFileSystem(const char* scheme);

}  // namespace spool
