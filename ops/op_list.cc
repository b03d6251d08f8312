#include <spool/abstract/function.h>
#include <spool/abstract/variable.h>
#include <spool/ops/op_list.h>

#include <atomic>

namespace spool::ops {
namespace {

struct NamedOp {
  std::shared_ptr<const OpDef> def;
  const NamedOp* before;
};

constinit std::atomic<const NamedOp*> last_added = nullptr;

}  // namespace

absl::Span<const OpDef* const> All() {
#define SPOOL_OP_ADDRESS(Name, ...) &k##Name,
  static constexpr const OpDef* kAll[] = {&kReadVariable, &kAssignVariables, &kCall,
                                          SPOOL_PRIMITIVES(SPOOL_OP_ADDRESS)};
#undef SPOOL_OP_ADDRESS
  return kAll;
}

const OpDef* Find(std::string_view name) {
  // A fused product looks up its activation on every call, and views of known length are much quicker to compare.
#define SPOOL_NAME(Name, ...) #Name,
  static constexpr std::string_view kElementwiseNames[] = {SPOOL_ELEMENTWISE_OPS(SPOOL_NAME)};
#undef SPOOL_NAME
  const auto* elementwise = std::ranges::find(kElementwiseNames, name);
  if (elementwise != std::end(kElementwiseNames))
    return All()[internal::kNumCoreOps + (elementwise - kElementwiseNames)];

  for (const OpDef* def : All()) {
    if (name == def->name) return def;
  }
  for (const NamedOp* added = last_added; added != nullptr; added = added->before) {
    if (name == added->def->name) return added->def.get();
  }
  return nullptr;
}

}  // namespace spool::ops

void spool::internal::AddNamedOp(std::shared_ptr<const OpDef> def) {
  auto* const added = new ops::NamedOp{std::move(def), ops::last_added};
  while (!ops::last_added.compare_exchange_weak(added->before, added)) continue;
}

std::vector<const spool::OpDef*> spool::internal::AddedOps() {
  std::vector<const OpDef*> all;
  for (const ops::NamedOp* added = ops::last_added; added != nullptr; added = added->before)
    all.push_back(added->def.get());
  return all;
}
