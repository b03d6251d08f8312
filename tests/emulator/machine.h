// The state that the emulator's doubles share.
#pragma once

#include <cuda_runtime_api.h>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/emulator/emulator.h"

// The runtime's own names for what its handles point to.
// NOLINTBEGIN(readability-identifier-naming)
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

struct CUstream_st {
  int gpu = 0;
  std::deque<std::function<void()>> queued = {};
  // How much has ever been queued, and how much of that has run.
  int64_t total = 0;
  int64_t done = 0;
  std::optional<CUgraph_st> capture = {};
  bool capture_spoilt = false;
  // While a collective on it waits for other ranks.
  bool held_up = false;
};
// NOLINTEND(readability-identifier-naming)

namespace spool::emulator {

// The addresses that the host gets can never be read or written. The bytes lie a fixed distance away, where queued work
// finds them. Each block has a guard on either side.
class DeviceMemory {
 public:
  DeviceMemory();

  void* Allocate(size_t bytes, int gpu);
  bool Free(void* block);
  // Whether the bytes lie in one block, on that GPU.
  bool Holds(const void* first, size_t bytes, int gpu) const;

  // Where the bytes of an address are. Anything else comes back as it is.
  void* Behind(const void* address) const;
  // Checks those of the block that holds `address`, if one does.
  void CheckGuards(const void* address);

 private:
  struct Block {
    size_t bytes;
    int gpu;
  };

  const std::pair<char* const, Block>* Find(const void* address) const;

  char* start_;
  size_t used_ = 0;
  // By GPU.
  std::map<int, int64_t> live_bytes_;
  std::map<char*, Block, std::less<>> blocks_;
  std::multimap<size_t, char*> spare_;
};

struct Machine {
  std::recursive_mutex mutex;
  Settings settings;
  Counters counters;
  DeviceMemory memory;
  std::map<char*, size_t> pinned;
  std::string violation;
  std::set<int> contexts;
};
Machine& TheMachine();

void Violate(const std::string& rule);
inline bool Violated() { return !TheMachine().violation.empty(); }

int& CurrentGpu();
// The stream must be one of the current GPU.
cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work);
// The same for work that is logged when it runs, and that is skipped unless the emulator executes.
cudaError_t Enqueue(cudaStream_t stream, Work description, std::function<void()> work);
// Runs the stream's work, until `total` pieces are done.
cudaError_t WaitFor(cudaStream_t stream, int64_t total);

}  // namespace spool::emulator
