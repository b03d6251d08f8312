// A fixture whose tests run once on each instruction set that the machine has, and on the portable code.
#pragma once

#include <hwy/targets.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/expect.h"

namespace spool {

inline std::unique_ptr<CpuContext> CpuLimitedTo(int64_t target) {
  hwy::SetSupportedTargetsForTest(target);
  auto cpu = std::make_unique<CpuContext>();
  hwy::SetSupportedTargetsForTest(0);
  return cpu;
}

// Those that the library has code for.
inline std::vector<int64_t> InstructionSets() {
  std::vector<int64_t> targets;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (CpuLimitedTo(target)->instruction_set() == hwy::TargetName(target)) targets.push_back(target);
  }
  return targets;
}

class OnEachInstructionSet : public testing::TestWithParam<int64_t> {
 private:
  std::unique_ptr<CpuContext> cpu_ = CpuLimitedTo(GetParam());
  ContextScope scope_{*cpu_};
};

#define SPOOL_ON_EACH_INSTRUCTION_SET(Suite)                              \
  using Suite = OnEachInstructionSet;                                     \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(InstructionSets()), \
                           [](const auto& test) { return std::string(hwy::TargetName(test.param)); })

}  // namespace spool
