// What every optimizer asks of its parameters.
#pragma once

#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/variable.h>

#include <set>

namespace spool::internal {

inline constexpr const char* kReachesNothing =
    "the loss depends on none of the parameters; compute it from them, inside the function";

inline void CheckParameters(PublicCall& call, absl::Span<const Variable> parameters) {
  if (parameters.empty()) call.Refuse("there are no parameters; does the model's Visit name its parts?");
  std::set<const AbstractTensorHandle*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& cell = parameters[i].cell();
    call.Require(cell);
    if (!IsFloating(cell.dtype())) call.Refuse("parameter ", i, ", ", cell, ", is not floating");
    if (!seen.insert(cell.handle()).second) call.Refuse("parameter ", i, " is listed twice");
  }
}

}  // namespace spool::internal
