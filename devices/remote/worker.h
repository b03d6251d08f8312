// Worker: the tensors and functions that a server holds for its client, and the commands on them.
#pragma once

#include <spool/backends/device/device_context.h>
#include <spool/devices/remote/protocol.h>

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace spool::internal::remote {

// It checks a command as LoadGraph does a file. An op that fails is no fault of the command's, and leaves its error in
// its results.
class Worker {
 public:
  // How it reaches the other ranks.
  class Network {
   public:
    virtual int size() const = 0;
    virtual void Send(int to, std::string bytes) = 0;
    virtual void Drop(int rank) = 0;
    // The message that starts with `ticket`, from another server.
    virtual absl::StatusOr<std::string> Await(int from, int64_t ticket) = 0;

   protected:
    ~Network() = default;
  };

  // `network` and `ops` must outlive it.
  Worker(Network& network, std::vector<DeviceContext*> devices, absl::Span<const OpDef* const> ops)
      : network_(network), devices_(std::move(devices)), ops_(ops) {}

  // After an error, it is out of step with the client.
  absl::Status Run(std::string_view batch);

 private:
  struct Function {
    // One of the two is set.
    FunctionPtr graph;
    Tensor error;
    // The cells of the variables that it only reads, and then of those that it writes.
    TensorList cells;
    size_t num_written = 0;
  };

  void RunCommand(Decoder& in);
  void Free(Decoder& in);
  void RunOp(Decoder& in);
  void Assign(Decoder& in);
  void Send(Decoder& in);
  void Receive(Decoder& in);
  void Reply(Opcode opcode, Decoder& in);
  // These three are in worker_functions.cc.
  void Define(Decoder& in);
  Tensor GetCell(Decoder& in);
  void Call(Decoder& in);

  Tensor GetOperand(Decoder& in);
  // A count, and so many operands. It then lets go of those that the client has given up.
  TensorList GetOperands(Decoder& in);
  Tensor GetTensor(Decoder& in) const;
  int GetServer(Decoder& in) const;
  void DropGivenUp();
  void Keep(Tensor result) { tensors_.emplace(next_id_++, std::move(result)); }

  Network& network_;
  std::vector<DeviceContext*> devices_;
  absl::Span<const OpDef* const> ops_;
  // That of the command that is running.
  DeviceContext* device_ = nullptr;
  std::vector<int64_t> given_up_;

  int64_t next_id_ = 0;
  std::unordered_map<int64_t, Tensor> tensors_;
  std::unordered_map<int64_t, Function> functions_;
  // By the serial of the client's variable. Functions share them, so that only one holds on to each value.
  std::map<int64_t, Tensor> cells_;
};

}  // namespace spool::internal::remote
