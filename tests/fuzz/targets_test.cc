// Keeps the targets working where there is no fuzzer.
#include "tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include <random>

namespace spool {
namespace {

class FuzzTargetDeathTest : public testing::TestWithParam<FuzzTarget> {};

TEST_P(FuzzTargetDeathTest, SurvivesItsSeedsAndSmallChangesToThem) {
  const auto run = [target = GetParam()] {
    std::mt19937 engine(0);
    const std::vector<std::string> seeds = target.seeds();
    for (size_t i = 0; i < seeds.size() + 500; ++i) {
      std::string input = seeds[i % seeds.size()];
      if (i >= seeds.size()) input[engine() % input.size()] = static_cast<char>(engine());
      target.run(input);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(, FuzzTargetDeathTest, testing::ValuesIn(FuzzTargets()),
                         [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace spool
