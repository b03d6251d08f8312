#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/devices/remote/command.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/devices/remote/remote_handle.h>

namespace spool::internal::remote {
namespace {

// An op on so many elements takes longer than a message does.
constexpr int64_t kManyElements = 1 << 16;

void PutNumber(Encoder& out, const ImmediateHandle& immediate) {
  const DType dtype = immediate.dtype();
  const bool whole = immediate.number().dtype() != DType::kF64;
  out.Put(dtype == DType::kC128 ? kComplexNumber : whole ? kWholeNumber : kRealNumber);
  if (dtype == DType::kC128) return out.PutElements(immediate).IgnoreError();
  int64_t integer = 0;
  if (whole) immediate.number().Store(DType::kI64, &integer);
  whole ? out.Put(integer) : out.Put(immediate.number().ToDouble());
  out.Put(dtype);
}

}  // namespace

Command::Command(const RemoteContext& context, Opcode opcode)
    : Encoder(CommandHeader(opcode, context.position())), context_(context) {
  if (opcode < kRead) return;
  ticket_ = context.link().client().NewTicket();
  Put(ticket_);
}

void Command::PutOperand(const AbstractTensorHandle& tensor, bool last) {
  if (const auto* immediate = dyn_cast<ImmediateHandle>(&tensor)) return PutNumber(*this, *immediate);
  const auto* stored = dyn_cast<RemoteHandle>(&tensor);
  if (stored == nullptr || &stored->context().link() != &context_.link()) {
    refusal_ = Invalid(tensor.spec(), " is from an earlier connection to ", tensor.device().name());
    return;
  }
  const bool gives_up = last && stored->owns_id();
  if (gives_up) given_up_.emplace_back(stored);
  Put(2 * stored->id() + (gives_up ? 1 : 0));
  elements_ += std::min(tensor.size(), kManyElements);
}

absl::StatusOr<int64_t> Command::Queue(int64_t num_results, bool urgent) {
  SPOOL_RETURN_IF_ERROR(refusal_);
  const absl::StatusOr<int64_t> first = context_.link().Queue(std::move(bytes()), num_results, urgent);
  if (!first.ok()) return AboutDevice(first.status());
  for (const RemoteHandle* operand : given_up_) operand->GiveUp();
  return *first;
}

absl::Status Command::Queue(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results, bool urgent) {
  const absl::StatusOr<int64_t> first = Queue(std::ssize(specs), urgent || elements_ >= kManyElements);
  SPOOL_RETURN_IF_ERROR(first.status());
  for (int64_t i = 0; i < std::ssize(specs); ++i) results[i] = MakeTensor<RemoteHandle>(context_, specs[i], *first + i);
  return absl::OkStatus();
}

absl::Status Command::Ask(absl::FunctionRef<void(Decoder&)> read) {
  const absl::StatusOr<std::string> reply = context_.link().Ask(std::move(bytes()), ticket_);
  if (!reply.ok()) return AboutDevice(reply.status());
  Decoder in(*reply);
  // The link has looked at the kind of message and the ticket.
  in.GetInteger();
  in.GetInteger();
  SPOOL_RETURN_IF_ERROR(GetStatus(in));
  read(in);
  return in.ok() ? absl::OkStatus() : AboutDevice(in.status());
}

absl::Status Command::AboutDevice(const absl::Status& error) const { return Prefixed(context_.device().name(), error); }

}  // namespace spool::internal::remote
