// The functions of NCCL that Spool calls, for ranks that are threads of this process.
#include <algorithm>
#include <cstring>
#include <memory>
#include <nccl.h>

#include "tests/emulator/machine.h"

namespace {

namespace emulator = spool::emulator;
using emulator::TheMachine;

enum class Pattern { kAllReduce, kBroadcast, kAllGather, kReduceScatter };

struct Call {
  // What every rank must give alike.
  struct Terms {
    Pattern pattern;
    size_t count;
    ncclDataType_t type;
    int root;
    bool operator==(const Terms&) const = default;
  } terms;
  const void* send;
  void* receive;
  cudaStream_t stream;
};

struct Group {
  // By rank. A GPU is -1 until its rank has joined.
  std::vector<int> gpus;
  std::vector<std::optional<Call>> calls;
};

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<Group> group;
  int rank;
  // Each call is in progress until it has been asked after once.
  bool in_progress = true;
  bool finalised = false;
};

namespace {

size_t WidthOf(ncclDataType_t type) {
  if (type == ncclUint8) return 1;
  return type == ncclFloat16 ? 2 : type == ncclFloat32 || type == ncclInt32 ? 4 : 8;
}

template <class T>
void Add(std::vector<char>& sum, const void* term) {
  for (size_t i = 0; i < sum.size() / sizeof(T); ++i)
    reinterpret_cast<T*>(sum.data())[i] += static_cast<const T*>(term)[i];
}

void SetOutputs(Group& group) {
  const Call::Terms terms = group.calls[0]->terms;
  const size_t part = terms.count * WidthOf(terms.type);
  const bool split = terms.pattern == Pattern::kAllGather || terms.pattern == Pattern::kReduceScatter;
  std::vector<char> whole(split ? part * group.calls.size() : part);
  for (size_t rank = 0; rank < group.calls.size(); ++rank) {
    const Call& call = *group.calls[rank];
    if (call.terms != terms) return emulator::Violate("the ranks' calls of NCCL differ");
    emulator::WaitFor(call.stream, call.stream->total);
    const void* sent = TheMachine().memory.Behind(call.send);
    if (terms.pattern == Pattern::kAllGather) {
      std::memcpy(whole.data() + rank * part, sent, part);
    } else if (terms.pattern == Pattern::kBroadcast) {
      if (std::cmp_equal(rank, terms.root)) std::memcpy(whole.data(), sent, part);
    } else if (terms.type == ncclFloat32 || terms.type == ncclFloat64) {
      (terms.type == ncclFloat32 ? Add<float> : Add<double>)(whole, sent);
    } else {
      if (WidthOf(terms.type) < 4) emulator::Violate("the double of NCCL sums no narrow types");
      (terms.type == ncclInt32 ? Add<uint32_t> : Add<uint64_t>)(whole, sent);
    }
  }
  const bool scatters = terms.pattern == Pattern::kReduceScatter;
  for (size_t rank = 0; rank < group.calls.size(); ++rank) {
    const Call call = *std::exchange(group.calls[rank], std::nullopt);
    std::memcpy(TheMachine().memory.Behind(call.receive), whole.data() + (scatters ? rank * part : 0),
                scatters ? part : whole.size());
    call.stream->held_up = false;
  }
  ++emulator::counters().collectives;
}

ncclResult_t Post(ncclComm_t comm, const Call& call) {
  const std::lock_guard lock(TheMachine().mutex);
  Group& group = *comm->group;
  const int gpu = group.gpus[comm->rank];
  const size_t part = call.terms.count * WidthOf(call.terms.type);
  const auto holds = [&](const void* first, Pattern if_whole) {
    return TheMachine().memory.Holds(first, call.terms.pattern == if_whole ? part * group.gpus.size() : part, gpu);
  };
  if (comm->in_progress || group.calls[comm->rank].has_value()) return ncclInvalidUsage;
  if (call.stream->gpu != gpu || !holds(call.send, Pattern::kReduceScatter) ||
      !holds(call.receive, Pattern::kAllGather))
    return ncclInvalidArgument;
  group.calls[comm->rank] = call;
  call.stream->held_up = comm->in_progress = true;
  if (emulator::settings().nccl_delivers && std::ranges::all_of(group.calls, &std::optional<Call>::has_value))
    SetOutputs(group);
  return ncclInProgress;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "another error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::lock_guard lock(TheMachine().mutex);
  static char last = 0;
  std::ranges::fill(id->internal, ++last);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const std::lock_guard lock(TheMachine().mutex);
  // A communicator that blocks could miss its deadline.
  if (config->blocking != 0 || id.internal[NCCL_UNIQUE_ID_BYTES - 1] == 0) return ncclInvalidArgument;
  static auto* const groups = new std::map<std::string, std::shared_ptr<Group>>;
  std::shared_ptr<Group>& group = (*groups)[std::string(id.internal, sizeof(id.internal))];
  if (group == nullptr)
    group = std::make_shared<Group>(Group{std::vector(size, -1), std::vector<std::optional<Call>>(size)});
  if (std::ranges::count(group->gpus, emulator::CurrentGpu()) > 0) return ncclInvalidUsage;
  group->gpus[rank] = emulator::CurrentGpu();
  *comm = new ncclComm{group, rank};
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const std::lock_guard lock(TheMachine().mutex);
  *state =
      std::exchange(comm->in_progress, std::ranges::count(comm->group->gpus, -1) > 0) ? ncclInProgress : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::lock_guard lock(TheMachine().mutex);
  if (const std::optional<Call> call = std::exchange(comm->group->calls[comm->rank], std::nullopt)) {
    call->stream->held_up = false;
    ++emulator::counters().aborts;
  }
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const std::lock_guard lock(TheMachine().mutex);
  if (comm->in_progress || comm->group->calls[comm->rank].has_value()) return ncclInvalidUsage;
  comm->in_progress = comm->finalised = true;
  return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const std::lock_guard lock(TheMachine().mutex);
  if (comm->finalised && !comm->in_progress) ++emulator::counters().finalisations;
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return op == ncclSum ? Post(comm, {{Pattern::kAllReduce, count, type, 0}, send, receive, stream})
                       : ncclInvalidArgument;
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return Post(comm, {{Pattern::kBroadcast, count, type, root}, send, receive, stream});
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return Post(comm, {{Pattern::kAllGather, count, type, 0}, send, receive, stream});
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return op == ncclSum ? Post(comm, {{Pattern::kReduceScatter, count, type, 0}, send, receive, stream})
                       : ncclInvalidArgument;
}
// NOLINTEND(readability-identifier-naming)
