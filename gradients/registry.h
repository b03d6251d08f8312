// GradientRegistry: which rule differentiates which op.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/gradients/rule.h>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <array>
#include <memory>
#include <string_view>
#include <vector>

namespace spool {

// To add or replace rules, copy the default:
//
//   GradientRegistry mine = GradientRegistry::Default();
//   absl::Status added = mine.Register(kMyOp, {Reads::kInput, [](const Step& s) { return Cos(s.x()); }});
//
// A registry must not change, or go, while a tape that recorded with it is in use.
class GradientRegistry {
 public:
  // The rules for all the built-in ops. It lasts as long as the process.
  static const GradientRegistry& Default();

  // It is an error if the op is registered already. The forms that take a name know the built-in ops.
  absl::Status Register(const OpDef& op, const GradientRule& rule);
  absl::Status Register(std::string_view op, const GradientRule& rule);
  // Declares that the op's results are constants. An op with no rule at all is an error when a gradient needs it.
  absl::Status RegisterNotDifferentiable(const OpDef& op) { return Register(op, GradientRule::NotDifferentiable()); }
  // Takes the op's rule away, so that it can be given another.
  absl::Status Remove(const OpDef& op);

  // The registered rule, or else the one in the op's definition.
  absl::StatusOr<const GradientRule*> Lookup(const OpDef& op) const;
  absl::StatusOr<const GradientRule*> Lookup(std::string_view op) const;
  // The same, with null for none.
  const GradientRule* Find(const OpDef& op) const { return op.id < OpDef::kMaxId ? by_id_[op.id] : FindOther(op); }

  // The ops that are registered, in the order that they were.
  std::vector<const OpDef*> List() const;

 private:
  struct Entry {
    const OpDef* op;
    std::shared_ptr<const GradientRule> rule;
  };

  std::vector<Entry>::const_iterator EntryFor(const OpDef& op) const;
  const GradientRule* FindOther(const OpDef& op) const;

  std::vector<Entry> entries_;
  std::array<const GradientRule*, OpDef::kMaxId> by_id_ = {};
};

}  // namespace spool
