#include <spool/abstract/function.h>
#include <spool/abstract/variable.h>
#include <spool/ops/op_list.h>

namespace spool::ops {

absl::Span<const OpDef* const> All() {
#define SPOOL_OP_ADDRESS(Name, ...) &k##Name,
  static constexpr const OpDef* kAll[] = {&kReadVariable, &kAssignVariables, &kCall,
                                          SPOOL_PRIMITIVES(SPOOL_OP_ADDRESS)};
#undef SPOOL_OP_ADDRESS
  return kAll;
}

const OpDef* Find(std::string_view name) {
  for (const OpDef* def : All()) {
    if (name == def->name) return def;
  }
  return nullptr;
}

}  // namespace spool::ops
