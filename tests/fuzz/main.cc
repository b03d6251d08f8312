// The entry points of libFuzzer. scripts/fuzz sets the two variables.
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/targets.h"

static const spool::FuzzTarget* chosen = nullptr;

// NOLINTBEGIN(concurrency-mt-unsafe)
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("SPOOL_FUZZ_TARGET");
  for (const spool::FuzzTarget& target : spool::FuzzTargets()) {
    if (name != nullptr && std::string_view(name) == target.name) chosen = &target;
  }
  if (chosen == nullptr) std::cerr << "SPOOL_FUZZ_TARGET names no target\n", std::exit(2);
  // Making them also writes the files that some refer to.
  const std::vector<std::string> seeds = chosen->seeds();
  const char* corpus = std::getenv("SPOOL_FUZZ_CORPUS");
  for (size_t i = 0; corpus != nullptr && i < seeds.size(); ++i) {
    const absl::Status written = spool::WriteFile(spool::JoinPath(corpus, "seed" + std::to_string(i)), seeds[i]);
    if (!written.ok()) std::cerr << written << '\n', std::exit(2);
  }
  unsetenv("SPOOL_FUZZ_CORPUS");
  return 0;
}
// NOLINTEND(concurrency-mt-unsafe)

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  chosen->run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
