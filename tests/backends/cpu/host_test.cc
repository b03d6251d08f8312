// What the CPU context makes of the machine that it finds.
#include <spool/backends/cpu/processor.h>
#include <spool/base/platform/process.h>

#include <climits>
#include <filesystem>
#include <fstream>

#include "tests/expect.h"

namespace spool {
namespace {

int CoresWith(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = TemporaryPath("cgroups");
  std::filesystem::remove_all(root);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  return internal::CgroupCores(root.string());
}

TEST(HostTest, TheTightestQuotaOfACgroupAndItsAncestorsLimitsTheCores) {
  EXPECT_EQ(CoresWith({}), INT_MAX);
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}), INT_MAX);
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "20000 100000"}}), 1);
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "0::/pods/a:b"},
                       {"sys/fs/cgroup/pods/cpu.max", "250000 100000"},
                       {"sys/fs/cgroup/pods/a:b/cpu.max", "800000 100000"}}),
            3);
  // Version 1, in a container that sees its own group as the root.
  for (const auto& [quota, cores] : {std::pair("200000", 2), {"-1", INT_MAX}}) {
    EXPECT_EQ(CoresWith({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                         {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
              cores);
  }
}

TEST(HostTest, TheAvx2KernelsNeedF16c) {
  internal::ProcessorFeatures features{.sse4 = true, .avx2 = true, .fma = true, .bmi = true, .f16c = true};
  EXPECT_EQ(features.widest(), InstructionSet::kAvx2);
  features.f16c = false;
  features.avx512 = true;
  EXPECT_EQ(features.widest(), InstructionSet::kSse4);
}

}  // namespace
}  // namespace spool
