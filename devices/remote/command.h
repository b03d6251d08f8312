// Command: one command for a server, while it is being written.
#pragma once

#include <spool/base/small_vector.h>
#include <spool/devices/remote/protocol.h>

#include <absl/functional/function_ref.h>

namespace spool::internal::remote {

class RemoteContext;
class RemoteHandle;

// Its operands must stay alive until it is queued. The errors of the link name the device.
class Command : public Encoder {
 public:
  Command(const RemoteContext& context, Opcode opcode);

  // A tensor on the same server, or a C++ number. If the caller has the `last` reference to it and is about to drop
  // that, the server may write over it.
  void PutOperand(const AbstractTensorHandle& tensor, bool last = false);

  // Gives the id of the first result.
  absl::StatusOr<int64_t> Queue(int64_t num_results, bool urgent);
  // For a command whose results are tensors on the device. It is urgent if it has much to do.
  absl::Status Queue(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results, bool urgent = false);
  // Waits for the reply, and has `read` take the answer from it unless it is an error.
  absl::Status Ask(absl::FunctionRef<void(Decoder& reply)> read);

 private:
  absl::Status AboutDevice(const absl::Status& error) const;

  const RemoteContext& context_;
  int64_t ticket_ = 0;
  absl::Status refusal_;
  int64_t elements_ = 0;
  SmallVector<const RemoteHandle*, 4> given_up_;
};

}  // namespace spool::internal::remote
