#include <spool/base/message.h>
#include <spool/gradients/registry.h>
#include <spool/gradients/rule_tables.h>

#include <algorithm>

namespace spool {
namespace {

using internal::Text;

absl::Status UnknownOp(const char* function, std::string_view name) {
  return absl::NotFoundError(Text(function, ": there is no op named \"", name, "\""));
}

}  // namespace

const GradientRegistry& GradientRegistry::Default() {
  static const GradientRegistry* const registry = [] {
    auto* built = new GradientRegistry;
    for (const auto table :
         {internal::ElementwiseRules(), internal::ArrayRules(), internal::NetworkRules(), internal::MatrixRules()}) {
      for (const internal::RuleEntry& entry : table) built->Register(*entry.op, entry.rule).IgnoreError();
    }
    return built;
  }();
  return *registry;
}

std::vector<GradientRegistry::Entry>::const_iterator GradientRegistry::EntryFor(const OpDef& op) const {
  return std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.op == &op; });
}

absl::Status GradientRegistry::Register(const OpDef& op, const GradientRule& rule) {
  if (EntryFor(op) != entries_.end()) {
    return absl::AlreadyExistsError(Text("Register: ", op.name, " has a rule already; Remove it to replace it"));
  }
  entries_.push_back({&op, std::make_shared<GradientRule>(rule)});
  if (op.id < OpDef::kMaxId) by_id_[op.id] = entries_.back().rule.get();
  return absl::OkStatus();
}

absl::Status GradientRegistry::Register(std::string_view op, const GradientRule& rule) {
  const OpDef* def = ops::Find(op);
  return def != nullptr ? Register(*def, rule) : UnknownOp("Register", op);
}

absl::Status GradientRegistry::Remove(const OpDef& op) {
  const auto entry = EntryFor(op);
  if (entry == entries_.end()) return absl::NotFoundError(Text("Remove: ", op.name, " is not registered"));
  entries_.erase(entry);
  if (op.id < OpDef::kMaxId) by_id_[op.id] = nullptr;
  return absl::OkStatus();
}

const GradientRule* GradientRegistry::FindOther(const OpDef& op) const {
  const auto entry = EntryFor(op);
  return entry != entries_.end() ? entry->rule.get() : op.gradient;
}

absl::StatusOr<const GradientRule*> GradientRegistry::Lookup(const OpDef& op) const {
  if (const GradientRule* rule = Find(op)) return rule;
  return absl::NotFoundError(Text("Lookup: ", op.name, " has no gradient rule"));
}

absl::StatusOr<const GradientRule*> GradientRegistry::Lookup(std::string_view op) const {
  for (const Entry& entry : entries_) {
    if (op == entry.op->name) return entry.rule.get();
  }
  const OpDef* def = ops::Find(op);
  return def != nullptr ? Lookup(*def) : UnknownOp("Lookup", op);
}

std::vector<const OpDef*> GradientRegistry::List() const {
  std::vector<const OpDef*> listed;
  listed.reserve(entries_.size());
  for (const Entry& entry : entries_) listed.push_back(entry.op);
  return listed;
}

}  // namespace spool
