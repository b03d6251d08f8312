#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/devices/remote/worker.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/op_list.h>

#include <algorithm>
#include <new>

namespace spool::internal::remote {
namespace {

// Appends a status, and if that is OK, the spec and the elements of `tensor`.
void PutTensor(Encoder& out, const Tensor& tensor) {
  const size_t start = out.bytes().size();
  absl::Status status = tensor.status();
  try {
    PutStatus(out, status);
    if (!status.ok()) return;
    out.Put(tensor.spec());
    status = out.PutElements(*tensor.handle());
  } catch (const std::bad_alloc&) {
    status = OutOfMemory(tensor.spec());
  }
  if (status.ok()) return;
  out.bytes().resize(start);
  PutStatus(out, status);
}

}  // namespace

absl::Status Worker::Run(std::string_view batch) {
  const ContextScope plain(DefaultContext());
  Decoder in(batch);
  while (!in.at_end()) RunCommand(in);
  return in.status();
}

void Worker::RunCommand(Decoder& in) {
  const auto opcode = static_cast<Opcode>(in.GetUpTo(kWait, "a command"));
  device_ = devices_[in.GetUpTo(std::ssize(devices_) - 1, "a device")];
  if (!in.ok()) return;
  const DeviceScope placed(device_->device());
  switch (opcode) {
    case kFree: Free(in); break;
    case kDrop:
      if (const int rank = GetServer(in); in.ok()) network_.Drop(rank);
      break;
    case kUpload: Keep(GetTensor(in)); break;
    case kOp: RunOp(in); break;
    case kAssign: Assign(in); break;
    case kCopy: Keep(ToDevice(GetOperand(in), device_->device())); break;
    case kSend: Send(in); break;
    case kReceive: Receive(in); break;
    case kDefine: Define(in); break;
    case kCall: Call(in); break;
    case kRead:
    case kMemory:
    case kWait: Reply(opcode, in); break;
  }
  DropGivenUp();
}

void Worker::Free(Decoder& in) {
  for (int64_t left = in.GetCount(); left > 0; --left) {
    const int64_t id = in.GetInteger();
    if (tensors_.erase(id) > 0) continue;
    if (functions_.erase(id) == 0) in.Fail(Invalid("there is no tensor or function ", id));
    std::erase_if(cells_, [](const auto& cell) { return cell.second.handle()->unique(); });
  }
}

void Worker::RunOp(Decoder& in) {
  const OpDef* def = DecodeOp(in, ops_);
  if (def == nullptr) return;
  if (def->uses_variables() || def->shape_rule == nullptr || def == &ops::kToDevice)
    return in.Fail(Invalid(def->name, " cannot be sent as an op"));
  const OriginScope named(in.GetOrigin());
  TensorList inputs = GetOperands(in);
  const std::vector<Attribute> attrs = in.GetAttributes(*def, [&] {
    in.Fail(Invalid("only a graph can hold a function"));
    return nullptr;
  });
  TensorList results(in.GetUpTo(kMaxResults, "a count of results"));
  if (!in.ok() || results.empty()) return;

  // The device applies the op's shape rule before it runs anything.
  OpCall call(*def);
  for (Tensor& input : inputs) call.Add(std::move(input));
  call.SetAll(Attrs(attrs)).Run(absl::MakeSpan(results));
  for (Tensor& result : results) Keep(std::move(result));
}

void Worker::Assign(Decoder& in) {
  TensorList values;
  TensorList old;
  for (int64_t left = in.GetCount(); left > 0 && in.ok(); --left) {
    values.push_back(ToDevice(GetOperand(in), device_->device()));
    old.push_back(in.GetBool() ? GetOperand(in) : Tensor());
  }
  const auto failed = std::ranges::find_if(
      values, [](const Tensor& value) { return CarriesError(value) || (IsPending(value) && !value.ok()); });
  Keep(failed != values.end() ? *failed : Immediate(true, DType::kBool));
  for (size_t i = 0; i < values.size(); ++i)
    Keep(failed == values.end() ? values[i] : old[i].defined() ? old[i] : *failed);
}

void Worker::Send(Decoder& in) {
  const Tensor tensor = GetOperand(in);
  const int to = GetServer(in);
  Encoder message;
  message.Put(in.GetInteger());
  if (!in.ok()) return;
  PutTensor(message, tensor);
  network_.Send(to, std::move(message.bytes()));
}

void Worker::Receive(Decoder& in) {
  const int from = GetServer(in);
  const int64_t ticket = in.GetInteger();
  if (!in.ok()) return;
  const absl::StatusOr<std::string> message = network_.Await(from, ticket);
  if (!message.ok()) return Keep(ErrorTensor(Prefixed("ToDevice", message.status())));
  Decoder sent(*message);
  sent.GetInteger();
  absl::Status status = GetStatus(sent);
  Keep(status.ok() ? GetTensor(sent) : MakeTensor<ErrorHandle>(std::move(status), /*seen=*/false));
}

void Worker::Reply(Opcode opcode, Decoder& in) {
  Encoder reply;
  reply.Put(kReply);
  reply.Put(in.GetInteger());
  if (opcode == kRead) {
    const Tensor tensor = GetOperand(in);
    in.GetBool() ? PutTensor(reply, tensor) : PutStatus(reply, tensor.status());
  } else if (opcode == kMemory) {
    const int64_t action = in.GetUpTo(kSetLimit, "an action");
    const int64_t bytes = in.GetInteger();
    if (action == kResetPeak) device_->ResetPeakMemory();
    if (action == kReleaseCache) device_->ReleaseCachedMemory();
    if (action == kSetLimit && in.ok()) device_->SetMemoryLimit(bytes);
    const MemoryStats stats = device_->memory();
    PutStatus(reply, absl::OkStatus());
    for (const int64_t figure : {stats.live_bytes, stats.peak_bytes, stats.cached_bytes}) reply.Put(figure);
  } else {
    PutStatus(reply, device_->Wait());
  }
  if (in.ok()) network_.Send(kClientRank, std::move(reply.bytes()));
}

Tensor Worker::GetOperand(Decoder& in) {
  const int64_t kind = in.GetInteger();
  if (kind == kComplexNumber) {
    const double real = in.GetDouble();
    return MakeTensor<ImmediateHandle>(real, in.GetDouble());
  }
  if (kind == kWholeNumber || kind == kRealNumber) {
    const Number number = kind == kWholeNumber ? Number(in.GetInteger()) : Number(in.GetDouble());
    return Immediate(number, in.GetDType());
  }
  const auto found = tensors_.find(kind >> 1);
  if (found == tensors_.end()) in.Fail(Invalid("there is no tensor ", kind >> 1));
  if (!in.ok()) return MakeTensor<ErrorHandle>(in.status(), /*seen=*/true);
  if (kind % 2 == 1) given_up_.push_back(found->first);
  return found->second;
}

TensorList Worker::GetOperands(Decoder& in) {
  TensorList operands;
  for (int64_t left = in.GetCount(); left > 0 && in.ok(); --left) operands.push_back(GetOperand(in));
  DropGivenUp();
  return operands;
}

void Worker::DropGivenUp() {
  for (const int64_t id : given_up_) tensors_.erase(id);
  given_up_.clear();
}

Tensor Worker::GetTensor(Decoder& in) const {
  const TensorSpec spec = in.GetSpec();
  const std::string_view elements = in.GetElements(spec);
  if (!in.ok()) return MakeTensor<ErrorHandle>(in.status(), /*seen=*/true);
  absl::StatusOr<Tensor> tensor = device_->CopyFromHost(spec, elements.data());
  return tensor.ok() ? *std::move(tensor) : ErrorTensor(Prefixed("ToDevice", tensor.status()));
}

int Worker::GetServer(Decoder& in) const {
  const auto rank = static_cast<int>(in.GetUpTo(network_.size() - 1, "a rank"));
  if (rank == kClientRank) in.Fail(Invalid("rank 0 is no server"));
  return rank;
}

}  // namespace spool::internal::remote
