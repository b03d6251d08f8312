#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/state/transaction.h>
#include <spool/ops/assign.h>
#include <spool/ops/cast.h>
#include <spool/ops/index.h>

namespace spool {

// A part that a tape tracked would have the update recorded, and then it could not be in place.

absl::Status AssignSlice(const Variable& variable, int64_t axis, const Tensor& start, const Tensor& update) {
  const internal::PublicCall call("AssignSlice");
  internal::Transaction transaction({&variable, 1});
  return transaction.Commit({DynamicUpdateSlice(internal::ReadNow(variable), axis, start, StopGradient(update))})
      .status();
}

absl::Status AssignRows(const Variable& variable, const Tensor& indices, const Tensor& rows) {
  const internal::PublicCall call("AssignRows");
  internal::Transaction transaction({&variable, 1});
  return transaction.Commit({internal::UpdateRows(internal::ReadNow(variable), indices, StopGradient(rows))}).status();
}

}  // namespace spool
