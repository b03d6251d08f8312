// A fixture whose tests run once on each instruction set that the machine has, and on the portable code.
#pragma once

#include <map>
#include <string>

#include "tests/expect.h"

namespace spool {

// By the names of the kernels that they give.
inline std::map<std::string, InstructionSet> InstructionSets() {
  std::map<std::string, InstructionSet> sets;
  for (const auto set :
       {InstructionSet::kBaseline, InstructionSet::kSse4, InstructionSet::kAvx2, InstructionSet::kAvx512}) {
    sets.emplace(CpuContext({.widest = set}).instruction_set(), set);
  }
  return sets;
}

class OnEachInstructionSet : public testing::TestWithParam<std::pair<const std::string, InstructionSet>> {
 private:
  CpuContext cpu_{{.widest = GetParam().second}};
  ContextScope scope_{cpu_};
};

#define SPOOL_ON_EACH_INSTRUCTION_SET(Suite)                              \
  using Suite = OnEachInstructionSet;                                     \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(InstructionSets()), \
                           [](const auto& test) { return test.param.first; })

}  // namespace spool
