#include <spool/abstract/ambient.h>
#include <spool/abstract/flag.h>

#include <algorithm>
#include <utility>

namespace spool {

using internal::ambient;
using internal::FlagLog;

Flag::Flag(bool value) : value_(std::make_shared<std::atomic<bool>>(value)) {}

bool Flag::Get() const { return ambient.flag_log != nullptr ? ambient.flag_log->Read(*this) : value_->load(); }

void Flag::Set(bool value) const {
  if (ambient.flag_log == nullptr) return value_->store(value);
  std::erase_if(ambient.flag_log->writes_, [&](const FlagLog::Setting& write) { return write.flag.value_ == value_; });
  ambient.flag_log->writes_.push_back({*this, value});
}

FlagLog::Scope::Scope(FlagLog& log) { log.outer_ = std::exchange(ambient.flag_log, &log); }

FlagLog::Scope::~Scope() { ambient.flag_log = std::exchange(ambient.flag_log->outer_, nullptr); }

const FlagLog::Setting* FlagLog::Find(const std::vector<Setting>& settings, const Flag& flag) {
  const auto found =
      std::ranges::find_if(settings, [&](const Setting& setting) { return setting.flag.value_ == flag.value_; });
  return found != settings.end() ? &*found : nullptr;
}

bool FlagLog::Read(const Flag& flag) {
  if (const Setting* written = Find(writes_, flag)) return written->value;
  if (const Setting* read = Find(reads_, flag)) return read->value;
  reads_.push_back({flag, outer_ != nullptr ? outer_->Read(flag) : flag.value_->load()});
  return reads_.back().value;
}

bool FlagLog::AfterWrites(const Flag& flag) const {
  const Setting* written = Find(writes_, flag);
  return written != nullptr ? written->value : flag.Get();
}

bool FlagLog::StillHolds() const {
  return std::ranges::all_of(reads_, [](const Setting& read) { return read.flag.Get() == read.value; });
}

bool FlagLog::Repeats() const {
  return std::ranges::all_of(reads_, [&](const Setting& read) { return AfterWrites(read.flag) == read.value; });
}

bool FlagLog::AgreesWith(const FlagLog& other) const {
  const auto agreed = [&](const Setting& write) { return AfterWrites(write.flag) == other.AfterWrites(write.flag); };
  return std::ranges::all_of(writes_, agreed) && std::ranges::all_of(other.writes_, agreed);
}

void FlagLog::ApplyWrites() const {
  for (const Setting& write : writes_) write.flag.Set(write.value);
}

}  // namespace spool
