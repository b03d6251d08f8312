// What a warm loop asks of the allocator and the system.
#include <gtest/gtest.h>

#include "bench/control/watch.h"
#include "bench/models.h"

namespace spool {
namespace {

const void* Address(const Variable& variable) { return cast<StridedHandle>(variable.Read().handle())->data(); }

template <class Step>
int64_t MallocsWhenWarm(const Step& step) {
  for (int i = 0; i < 3; ++i) step();
  const int64_t before = bench::Mallocs();
  for (int i = 0; i < 20; ++i) step();
  return bench::Mallocs() - before;
}

TEST(AllocationTest, TheCounterSeesNewAndAlignedNew) {
  EXPECT_EQ(MallocsWhenWarm([] { ::operator delete(::operator new(100)); }), 20);
  constexpr std::align_val_t kAlignment{64};
  EXPECT_EQ(MallocsWhenWarm([] { ::operator delete(::operator new(100, kAlignment), kAlignment); }), 20);
}

void ExpectThriftyPolicyStep(bool compiled) {
  Generator rng(0);
  const nn::Sequential net = bench::PolicyNet(rng);
  nn::Adam adam(nn::Parameters(net));
  const Tensor x = RandomNormal({32, 8}, rng);
  const Tensor y = RandomNormal({32, 4}, rng);
  std::vector<const void*> homes;
  for (const Variable& parameter : adam.parameters()) homes.push_back(Address(parameter));

  const float first = MseLoss(net(x), y).Item<float>().value();
  float last = first;
  int moves = 0;
  const auto eager_step = [&](const Tensor& input) { return adam.Minimize([&] { return MseLoss(net(input), y); }); };
  const auto compiled_step = Compile(eager_step);
  const auto step = [&] {
    last = (compiled ? compiled_step(x) : eager_step(x)).Item<float>().value();
    for (size_t i = 0; i < homes.size(); ++i) moves += Address(adam.parameters()[i]) != homes[i] ? 1 : 0;
  };
  EXPECT_EQ(MallocsWhenWarm(step), 0);
  EXPECT_EQ(moves, 0);
  EXPECT_LT(last, first);
}

TEST(AllocationTest, AWarmPolicyStepCallsNoMallocAndCopiesNoParameter) { ExpectThriftyPolicyStep(/*compiled=*/false); }

TEST(AllocationTest, AWarmCompiledStepCallsNoMallocAndCopiesNoParameter) { ExpectThriftyPolicyStep(/*compiled=*/true); }

template <class Step>
void RunWithoutSystemCalls(const Step& step) {
  for (int i = 0; i < 3; ++i) step();
  if (!bench::ForbidSystemCalls()) std::_Exit(2);
  for (int i = 0; i < 1000; ++i) step();
  std::_Exit(0);
}

TEST(AllocationDeathTest, WarmPolicyStepsMakeNoSystemCall) {
  Generator rng(0);
  const nn::Sequential net = bench::PolicyNet(rng);
  nn::Adam adam(nn::Parameters(net));
  const Tensor x = RandomNormal({32, 8}, rng);
  const auto step = [&] { return adam.Minimize([&] { return Sum(Square(net(x))); }); };
  EXPECT_EXIT(RunWithoutSystemCalls(getppid), testing::KilledBySignal(SIGSYS), "");
  EXPECT_EXIT(RunWithoutSystemCalls(step), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(RunWithoutSystemCalls(Compile(step)), testing::ExitedWithCode(0), "");
}

TEST(AllocationTest, WarmCompiledControlFlowCallsNoMalloc) {
  const auto body = [](const Tensor& c, const Tensor& x) { return std::pair(Cond(x > 0, Sin, Neg, c * x), c); };
  const auto f = Compile(Grad([&](const Tensor& x) { return Scan(body, Ones({}), x).first; }));
  const Tensor x = Linspace(-1, 1, 10);
  EXPECT_EQ(MallocsWhenWarm([&] { f(x); }), 0);
}

TEST(AllocationTest, AProductMakesNoCopyOfATransposedWeight) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  const Tensor weight = Abs(Ones({1024, 1024}));
  const int64_t weight_bytes = cpu.memory().live_bytes;
  EXPECT_TRUE(Grad([&](const Tensor& x) { return Sum(Linear(x, weight)); })(Ones({8, 1024})).ok());
  EXPECT_LT(cpu.memory().peak_bytes, weight_bytes + weight_bytes / 8);
}

TEST(AllocationTest, WarmTransformsCallNoMalloc) {
  const Tensor x = Linspace(0, 1, 200);
  const auto chain = [](Tensor h) {
    for (int i = 0; i < 300; ++i) h = Tanh(h * 0.5 + 1);
    return h;
  };
  EXPECT_EQ(MallocsWhenWarm([&] { Vmap(Grad(Grad(chain)))(x); }), 0);
  EXPECT_EQ(MallocsWhenWarm([&] { Jvp(chain, x, x); }), 0);
}

TEST(AllocationTest, FreedBlocksAreCachedAndUsedAgain) {
  CpuContext cpu;
  const ContextScope scope(cpu);
  EXPECT_TRUE(Abs(Ones(1024)).ok());
  EXPECT_EQ(cpu.memory().cached_bytes, 4096);
  const Tensor again = Abs(Ones(1000));
  EXPECT_EQ(cpu.memory().cached_bytes, 0);
}

}  // namespace
}  // namespace spool
