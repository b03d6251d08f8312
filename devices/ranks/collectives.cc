#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/collective_ops.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

using internal::PublicCall;

// The other ranks must not be left waiting.
Tensor GiveUp(const PublicCall& call, const Communicator& ranks) {
  internal::Abandon(ranks, cast<ErrorHandle>(call.error().handle())->error());
  return call.error();
}

// Runs a collective that has been given its attributes.
void RunAmong(const Communicator& ranks, OpCall& collective, absl::Span<Tensor> tensors) {
  const Device device = tensors[0].device();
  const Device home = ranks.ranks()->home();
  for (const Tensor& tensor : tensors) collective.Add(home ? ToDevice(tensor, home) : Tensor(tensor));
  collective.Set(attr::kRanks, ranks.ranks()).Run(tensors);
  for (Tensor& tensor : tensors) {
    if (home && device) tensor = ToDevice(tensor, device);
  }
}

Tensor RunAmong(const Communicator& ranks, OpCall& collective, Tensor x) {
  if (ranks.ranks() != nullptr) RunAmong(ranks, collective, {&x, 1});
  return x;
}

Tensor AlongFirstAxis(const OpDef& def, const Tensor& x, const Communicator& ranks, int64_t axis) {
  PublicCall call(def.name, x);
  call.Check(internal::CheckAxis(x, 0));
  const int along = call.Axis(x, axis);
  if (call.failed()) return GiveUp(call, ranks);
  OpCall collective(def);
  return MoveAxis(RunAmong(ranks, collective, MoveAxis(x, along, 0)), 0, along);
}

}  // namespace

Tensor AllReduce(const Tensor& x, const Communicator& ranks, ReduceOp op) {
  PublicCall call("AllReduce", x);
  if (op == ReduceOp::kMean) call.Check(internal::CheckFloating(x));
  if (call.failed()) return GiveUp(call, ranks);
  if (op == ReduceOp::kMax || op == ReduceOp::kMin) {
    // No transport's own maximum is sure to keep a NaN.
    const Tensor all = AllGather(Unsqueeze(x, 0), ranks);
    return op == ReduceOp::kMax ? Max(all, 0) : Min(all, 0);
  }
  return RunAmong(ranks, OpCall(ops::kAllReduce).Set(attr::kMean, op == ReduceOp::kMean), x);
}

void internal::AverageTogether(absl::Span<Tensor> tensors, const Communicator& ranks) {
  RunAmong(ranks, OpCall(ops::kAllReduce).Set(attr::kMean, true), tensors);
}

Tensor Broadcast(const Tensor& x, const Communicator& ranks, int root) {
  PublicCall call("Broadcast", x);
  if (root < 0 || root >= ranks.size()) call.Refuse("there is no rank ", root, " among ", ranks.size());
  if (call.failed()) return GiveUp(call, ranks);
  return RunAmong(ranks, OpCall(ops::kBroadcast).Set(attr::kRoot, root), x);
}

Tensor AllGather(const Tensor& x, const Communicator& ranks, int64_t axis) {
  return AlongFirstAxis(ops::kAllGather, x, ranks, axis);
}

Tensor ReduceScatter(const Tensor& x, const Communicator& ranks, int64_t axis) {
  return AlongFirstAxis(ops::kReduceScatter, x, ranks, axis);
}

absl::Status internal::TakeFromFirstRank(absl::Span<const Variable> variables, const Communicator& ranks) {
  if (ranks.size() == 1) return absl::OkStatus();
  TensorList values;
  for (const Variable& variable : variables) values.push_back(Broadcast(variable, ranks));
  return AssignAll(variables, values);
}

absl::Status internal::StatusOfFirstRank(const absl::Status& status, const Communicator& ranks) {
  if (ranks.size() == 1) return status;
  const DeviceScope on_host(Device::Cpu());
  std::array<int64_t, 2> head = {static_cast<int64_t>(status.code()), std::ssize(status.message())};
  SPOOL_RETURN_IF_ERROR(Broadcast(Constant<int64_t>(head), ranks).CopyTo(absl::MakeSpan(head)));
  if (head[0] == 0) return absl::OkStatus();
  std::vector<uint8_t> text(status.message().begin(), status.message().end());
  text.resize(head[1]);
  SPOOL_RETURN_IF_ERROR(Broadcast(Constant<uint8_t>(text), ranks).CopyTo(absl::MakeSpan(text)));
  return {static_cast<absl::StatusCode>(head[0]), std::string(text.begin(), text.end())};
}

Tensor Shard(const Tensor& x, const Communicator& ranks) {
  PublicCall call("Shard", x);
  call.Check(internal::CheckAxis(x, 0));
  if (call.failed()) return call.error();
  if (ranks.size() == 1) return x;
  const Tensor error = ranks.ranks()->shares().Note(x.dim(0));
  return error.defined() ? error : ranks.ranks()->shares().Cut(x);
}

}  // namespace spool
