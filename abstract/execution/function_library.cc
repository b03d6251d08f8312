#include <spool/abstract/execution/function_library.h>
#include <spool/base/message.h>

namespace spool::internal {

absl::Status FunctionLibrary::Register(FunctionPtr function) {
  if (function == nullptr) return Invalid("RegisterFunction: the function is null");
  const std::string name = function->name();
  const std::lock_guard lock(mutex_);
  if (functions_.try_emplace(name, std::move(function)).second) return absl::OkStatus();
  return absl::AlreadyExistsError(Text("RegisterFunction: there is already a function named \"", name, "\""));
}

absl::Status FunctionLibrary::Remove(std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (functions_.erase(std::string(name)) > 0) return absl::OkStatus();
  return absl::NotFoundError(Text("RemoveFunction: there is no function named \"", name, "\""));
}

FunctionPtr FunctionLibrary::Find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = functions_.find(name);
  return found != functions_.end() ? found->second : nullptr;
}

}  // namespace spool::internal
