#include <spool/abstract/placement.h>
#include <spool/base/message.h>
#include <spool/devices/collectives.h>
#include <spool/devices/custom_device.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/nn/saving/checkpoint_format.h>
#include <spool/ops/create.h>

#include <set>

namespace spool {

nn::RunPart::RunPart(const std::string& name, ModuleRef module) {
  module.Walk({.on_state = [&](const std::string& inner, const Variable& variable, const internal::StateRole& role) {
    entries_.push_back({name + "." + inner, variable, role});
  }});
}

std::vector<nn::NamedVariable> nn::RunPart::variables() const {
  std::vector<NamedVariable> variables;
  variables.reserve(entries_.size());
  for (const Entry& entry : entries_) variables.push_back({entry.name, entry.variable});
  return variables;
}

namespace internal::checkpoint {

std::string OwnerOf(const nn::RunPart::Entry& slot) {
  return slot.name.substr(0, slot.name.rfind("state.", slot.name.size() - slot.role.slot.size() - 1));
}

absl::StatusOr<std::vector<Entry>> EntriesOf(const nn::RunState& state, const Communicator& ranks) {
  std::vector<Entry> entries;
  // A tied weight goes by the first of its names in the alphabet, which the order of the parts does not change.
  std::map<const AbstractTensorHandle*, std::string> names;
  for (const nn::RunPart& part : state) {
    for (const nn::RunPart::Entry& entry : part.entries()) {
      entries.push_back({entry, entry.name});
      std::string& least = names.emplace(entry.variable.cell().handle(), entry.name).first->second;
      least = std::min(least, entry.name);
    }
  }
  std::set<std::string> keys;
  for (Entry& entry : entries) {
    const auto parameter = names.find(entry.role.subject.cell().handle());
    if (entry.role.kind == StateRole::kSlot && parameter != names.end()) {
      entry.key = Text(OwnerOf(entry), "state.", parameter->second, ".", entry.role.slot);
    }
    if (!keys.insert(entry.key).second) return Invalid("two variables have the name ", Quoted(entry.key));
    if (entry.role.shards > 1 && entry.role.shards != ranks.size())
      return Invalid(Quoted(entry.key), " is sharded among ", entry.role.shards, " ranks; pass their communicator");
    if (entry.key.ends_with(kRanks))
      return Invalid("the format keeps the ending of ", Quoted(entry.key), " for itself");
  }
  return entries;
}

bool HasParts(const Tensor& tensor, const Communicator& ranks) {
  return ranks.ranks() != nullptr && ranks.ranks()->home() && tensor.device() == ranks.ranks()->home();
}

absl::StatusOr<std::vector<bool>> WhichDiffer(absl::Span<const Tensor> values, const Communicator& ranks) {
  std::vector<bool> differs(values.size());
  if (ranks.size() == 1) return differs;
  // A value that cannot be read fails later, where the other ranks hear of it.
  const auto checksum = [](const Tensor& value) -> int64_t {
    return value.defined() ? ChecksumOf(value).value_or(0) : 0;
  };
  if (ranks.ranks()->home()) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!HasParts(values[i], ranks)) continue;
      std::set<int64_t> distinct;
      for (const Tensor& part : Unpack(values[i])) distinct.insert(checksum(part));
      differs[i] = distinct.size() > 1;
    }
    return differs;
  }
  std::vector<int64_t> own;
  for (const Tensor& value : values) own.push_back(checksum(value));
  const DeviceScope on_host(Device::Cpu());
  const absl::StatusOr<std::vector<int64_t>> all = AllGather(Constant<int64_t>(own), ranks).ToVector<int64_t>();
  SPOOL_RETURN_IF_ERROR(all.status());
  for (size_t i = 0; i < all->size(); ++i) {
    if ((*all)[i] != own[i % own.size()]) differs[i % own.size()] = true;
  }
  return differs;
}

}  // namespace internal::checkpoint
}  // namespace spool
