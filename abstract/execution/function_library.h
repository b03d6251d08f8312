// The functions that are registered with one device.
#pragma once

#include <spool/abstract/function.h>

#include <absl/status/status.h>

#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace spool::internal {

// Safe to use from several threads.
class FunctionLibrary {
 public:
  absl::Status Register(FunctionPtr function);
  absl::Status Remove(std::string_view name);
  FunctionPtr Find(std::string_view name) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, FunctionPtr, std::less<>> functions_;
};

}  // namespace spool::internal
