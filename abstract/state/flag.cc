#include <spool/abstract/ambient.h>
#include <spool/abstract/flag.h>

#include <algorithm>
#include <utility>

namespace spool {
namespace {

using internal::FlagLog;

}  // namespace

Flag::Flag(bool value) : value_(std::make_shared<std::atomic<bool>>(value)) {}

bool Flag::Get() const {
  if (internal::ambient.flag_log == nullptr) return *value_;
  if (const auto* written = FlagLog::Find(internal::ambient.flag_log->writes_, *this)) return written->value;
  if (const auto* read = FlagLog::Find(internal::ambient.flag_log->reads_, *this)) return read->value;
  internal::ambient.flag_log->reads_.push_back({*this, *value_});
  return internal::ambient.flag_log->reads_.back().value;
}

void Flag::Set(bool value) const {
  if (internal::ambient.flag_log == nullptr) {
    *value_ = value;
  } else if (auto* written = FlagLog::Find(internal::ambient.flag_log->writes_, *this)) {
    written->value = value;
  } else {
    internal::ambient.flag_log->writes_.push_back({*this, value});
  }
}

FlagLog::Scope::Scope(FlagLog& log) : outer_(std::exchange(internal::ambient.flag_log, &log)) {}

FlagLog::Scope::~Scope() { internal::ambient.flag_log = outer_; }

FlagLog::Setting* FlagLog::Find(std::vector<Setting>& settings, const Flag& flag) {
  const auto found =
      std::ranges::find_if(settings, [&](const Setting& setting) { return setting.flag.value_ == flag.value_; });
  return found != settings.end() ? &*found : nullptr;
}

bool FlagLog::StillHolds() const {
  return std::ranges::all_of(reads_, [](const Setting& read) { return read.flag.Get() == read.value; });
}

void FlagLog::ApplyWrites() const {
  for (const Setting& write : writes_) write.flag.Set(write.value);
}

}  // namespace spool
