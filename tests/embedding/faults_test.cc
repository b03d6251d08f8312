// A step that fails, wherever it does, changes nothing and leaks nothing.
#include <spool/backends/cpu/cpu_device.h>

#include "bench/models.h"
#include "tests/expect.h"

namespace spool {
namespace {

struct Thrown {};

// A small net with most kinds of layer, on a device of its own.
class FaultyRun {
 public:
  FaultyRun(bool with_adam, bool compiled) {
    const ContextScope scope(cpu);
    Generator rng(0);
    const nn::Lstm lstm(24, 8, rng, {.batch_first = true});
    const nn::TransformerBlock block(8, 2, rng, {.feedforward = 16, .dropout = 0});
    const nn::Sequential front = {nn::Conv2d(2, 4, 3, rng, {.padding = 1}), Relu, nn::MaxPool({.kernel_size = 2}),
                                  [](const Tensor& x) {
                                    return Reshape(x, {3, 2, 24});
                                  }};
    std::vector<Variable> parameters;
    for (const nn::ModuleRef part : std::initializer_list<nn::ModuleRef>{front, lstm, block})
      std::ranges::copy(nn::Parameters(part), std::back_inserter(parameters));
    if (with_adam) {
      optimizer_ = std::make_unique<nn::Adam>(parameters);
    } else {
      optimizer_ = std::make_unique<nn::Sgd>(parameters, nn::SgdOptions{.momentum = 0.9},
                                             nn::StepOptions{.skip_non_finite = true, .clip_norm = 1});
    }
    const auto step = [=, this](const Tensor& x) {
      return optimizer_->Minimize([&] {
        const auto [output, state] = lstm(front(x));
        const Tensor logits = Flatten(block(output), 0, 1);
        if (throws) throw Thrown();
        // An error in a value that nothing uses would rightly not fail the step.
        return CrossEntropy(logits, Arange(6)) + Sum(state.hidden * state.cell);
      });
    };
    step_ = compiled ? std::function<Tensor(const Tensor&)>(Compile(step)) : step;
    input_ = RandomNormal({3, 2, 6, 8}, rng);
  }

  absl::Status Step() {
    const ContextScope scope(cpu);
    return step_(input_).status();
  }

  // The weights and the optimizer's state.
  std::vector<std::vector<double>> State() const {
    std::vector<std::vector<double>> state;
    for (const Variable& parameter : optimizer_->parameters()) state.push_back(Values(parameter));
    for (const auto& [name, variable] : nn::NamedVariables(*optimizer_)) state.push_back(Values(variable));
    return state;
  }

  CpuContext cpu{{.threads = 1}};
  bool throws = false;

 private:
  std::unique_ptr<nn::Optimizer> optimizer_;
  std::function<Tensor(const Tensor&)> step_;
  Tensor input_;
};

// Whether with Adam, whether compiled, and whether the error handler throws.
class FaultsTest : public testing::TestWithParam<std::tuple<bool, bool, bool>> {
 protected:
  FaultsTest() {
    // Without any, the errors that follow from the first would be written to stderr.
    SetErrorHandler([](const absl::Status&) {});
    if (std::get<2>(GetParam())) SetErrorHandler([](const absl::Status& error) { throw absl::Status(error); });
  }
  ~FaultsTest() override { SetErrorHandler(nullptr); }

  // Each allocation of the next step fails in turn, until it has no more.
  void FailEachAllocation() {
    const auto before = run.State();
    const int64_t live_bytes = run.cpu.memory().live_bytes;
    int failed = 0;
    for (;; ++failed) {
      run.cpu.cpu().allocator().FailAfter(failed);
      absl::Status status;
      try {
        status = run.Step();
      } catch (const absl::Status& thrown) {
        status = thrown;
      }
      const bool was_reached = run.cpu.cpu().allocator().FailAfter(INT64_MAX);
      if (!was_reached) {
        ASSERT_TRUE(Succeeds(status));
        break;
      }
      ASSERT_TRUE(absl::IsResourceExhausted(status)) << failed << ": " << status;
      ASSERT_TRUE(run.State() == before) << failed << ": " << status;
      ASSERT_EQ(run.cpu.memory().live_bytes, live_bytes) << failed << ": " << status;
    }
    EXPECT_GT(failed, 5);
    std::cout << failed << " faults\n";
    ASSERT_TRUE(Succeeds(untroubled.Step()));
    EXPECT_TRUE(run.State() == untroubled.State());
  }

  FaultyRun run{std::get<0>(GetParam()), std::get<1>(GetParam())};
  FaultyRun untroubled{std::get<0>(GetParam()), std::get<1>(GetParam())};
};

TEST_P(FaultsTest, EachAllocationOfTheFirstAndOfALaterStepMayFail) {
  FailEachAllocation();
  FailEachAllocation();
}

TEST_P(FaultsTest, TheUsersFunctionMayThrow) {
  const int64_t live_bytes = run.cpu.memory().live_bytes;
  run.throws = true;
  EXPECT_THROW(run.Step().IgnoreError(), Thrown);
  EXPECT_EQ(run.cpu.memory().live_bytes, live_bytes);
  EXPECT_EQ(&CurrentContext(), &DefaultContext());
  run.throws = false;
  EXPECT_TRUE(run.Step().ok() && untroubled.Step().ok());
  EXPECT_TRUE(run.State() == untroubled.State());
}

INSTANTIATE_TEST_SUITE_P(, FaultsTest, testing::Combine(testing::Bool(), testing::Bool(), testing::Bool()));

TEST(MemoryCapTest, AStepFailsUnderTheCapAndWorksOnceItIsRaised) {
  FaultyRun run(/*with_adam=*/true, /*compiled=*/false);
  const int64_t cap = run.cpu.memory().live_bytes + 4096;
  run.cpu.SetMemoryLimit(cap);
  EXPECT_TRUE(absl::IsResourceExhausted(run.Step()));
  EXPECT_LE(run.cpu.memory().peak_bytes, cap);
  run.cpu.SetMemoryLimit(INT64_MAX);
  EXPECT_TRUE(Succeeds(run.Step()));
  run.cpu.ReleaseCachedMemory();
  EXPECT_EQ(run.cpu.memory().cached_bytes, 0);
}

}  // namespace
}  // namespace spool
