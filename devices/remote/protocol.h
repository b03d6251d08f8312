// The messages between a client and its servers. Their parts are encoded as those of a graph file are.
//
// The client's messages are batches of commands, which a server runs in order. Both number the tensors and functions
// that the commands make, from 0, so a command need not name its results. An operand is such an id, or a number.
#pragma once

#include <spool/graph/files/encoding.h>
#include <spool/graph/passes.h>

#include <cstdint>

namespace spool::internal::remote {

// Nothing stores these messages, so a client takes only its own version.
inline constexpr int64_t kProtocolVersion = 1;
inline constexpr int kClientRank = 0;
// Of one command.
inline constexpr int64_t kMaxResults = 1 << 20;

// A command has its opcode, the position of a device in the server's offer, and then what follows here.
enum Opcode : int64_t {
  kFree,     // Ids.
  kDrop,     // A server that the client has lost.
  kUpload,   // A spec, and the elements -> the tensor.
  kOp,       // Its name, origin, operands, attributes and number of results -> the results.
  kAssign,   // Operands for the new values, and for the old if there are any -> true, and the values that now hold.
  kCopy,     // An operand on any of the server's devices -> the same on this one.
  kSend,     // An operand, a rank and a ticket. That rank gets the ticket, a status, and if it is OK, as in kUpload.
  kReceive,  // A rank and a ticket -> the tensor.
  kDefine,   // The options of the passes, the links, and the graph -> the function.
  kCall,  // A function, and operands for its inputs and variables -> its results, and the values that it has written.
  // These start with a ticket for their reply.
  kRead,    // An operand, and whether to send its elements.
  kMemory,  // A MemoryAction and a number of bytes. The reply has the MemoryStats.
  kWait,
};

// An operand starts with one of these, or else with twice its id, plus 1 if the client has no further use for it.
enum OperandKind : int64_t { kWholeNumber = -1, kRealNumber = -2, kComplexNumber = -3 };

enum LinkKind : int64_t { kLinkedConstant, kReadVariable, kWrittenVariable };

enum MemoryAction : int64_t { kOnlyReport, kResetPeak, kReleaseCache, kSetLimit };

// What a server's message to the client starts with.
enum Report : int64_t {
  kOffer,      // The version, the names of its devices, and those of its own ops.
  kBatchDone,  // Nothing.
  kReply,      // The ticket, a status, and if that is OK, the answer.
  kEnded,      // Why it has stopped serving.
};

inline constexpr bool PassOptions::*kPassFlags[] = {
    &PassOptions::fold_constants, &PassOptions::merge_equal_nodes, &PassOptions::prune,       &PassOptions::plugins,
    &PassOptions::fuse_epilogues, &PassOptions::fuse_elementwise,  &PassOptions::plan_memory, &PassOptions::scalarize};

// The start of a command. Those that concern no one device give position 0.
inline Encoder CommandHeader(Opcode opcode, int64_t position = 0) {
  Encoder out;
  out.Put(opcode);
  out.Put(position);
  return out;
}

// Whether an attribute is a value that a message can carry as it is, and not a function.
inline bool IsData(const Attribute& attribute) { return attribute.value.index() < AttrTypeOf<FunctionPtr>(); }

inline void PutStatus(Encoder& out, const absl::Status& status) {
  out.Put(static_cast<int64_t>(status.code()));
  if (!status.ok()) out.Put(std::string(status.message()));
}

inline absl::Status GetStatus(Decoder& in) {
  const auto code =
      static_cast<absl::StatusCode>(in.GetUpTo(static_cast<int64_t>(absl::StatusCode::kUnauthenticated), "a status"));
  const absl::Status status(code, code == absl::StatusCode::kOk ? "" : std::string(in.GetString()));
  return in.ok() ? status : in.status();
}

}  // namespace spool::internal::remote
