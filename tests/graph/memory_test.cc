// Compiling may change where values lie, but neither the results nor, by much, the peak of memory.
#include <spool/ir/memory_plan.h>

#include <random>

#include "tests/expect.h"

namespace spool {
namespace {

using TensorVector = std::vector<Tensor>;

struct PeakAndResults {
  TensorVector results;
  double peak_mb;
};

// Runs `f` on a CPU of its own. The peak counts what `f` allocates.
PeakAndResults OnItsOwnCpu(const std::function<TensorVector()>& f) {
  CpuContext cpu({.threads = 1});
  const ContextScope scope(cpu);
  TensorVector results = f();
  return {std::move(results), 1e-6 * static_cast<double>(cpu.memory().peak_bytes)};
}

template <class F>
testing::AssertionResult CompilesInEagerMemory(const F& f, const Tensor& x) {
  const PeakAndResults eager = OnItsOwnCpu([&] { return TensorVector{f(x)}; });
  const PeakAndResults compiled = OnItsOwnCpu([&] { return TensorVector{Compile(f)(x)}; });
  if (compiled.peak_mb > 1.5 * eager.peak_mb + 8) {
    return testing::AssertionFailure() << compiled.peak_mb << " MB compiled, and " << eager.peak_mb << " MB eagerly";
  }
  return AllMatch(compiled.results, eager.results, 1e-10);
}

// Grows a few values of a megabyte by random motifs, each of which tempts some pass to keep too much.
class RandomMotifs {
 public:
  static constexpr int64_t kSide = 362;

  RandomMotifs(int seed, const Tensor& x, const Variable& variable)
      : engine_(seed), variable_(variable), values_(3, x) {}

  Tensor Run(int motifs) {
    for (int i = 0; i < motifs; ++i) {
      Tensor next = Motif();
      values_[engine_() % values_.size()] = std::move(next);
    }
    return values_[0] + values_[1] * values_[2];
  }

 private:
  Tensor Any() { return values_[engine_() % values_.size()]; }

  Tensor Motif() {
    Tensor a = Any();
    const Tensor b = Any();
    const auto turns = static_cast<int64_t>(2 + engine_() % 24);
    const auto repeat = [&](const std::function<Tensor(Tensor, int64_t)>& step) {
      for (int64_t i = 0; i < turns; ++i) a = step(std::move(a), i);
      return a;
    };
    switch (engine_() % 14) {
      case 0: return Tanh(a * b) + Transpose(a);
      case 1: return repeat([&](const Tensor& sum, int64_t i) { return sum + Roll(b, i, 0) / turns; });
      case 2:
        return repeat([&](Tensor rows, int64_t i) {
          return UpdateSlice(std::move(rows), {{i, i + 1}}, Sin(Select(b, 1, i)));
        });
      case 3: return repeat([&](const Tensor& y, int64_t i) { return y + Sum(Select(b, 0, i)) / kSide; });
      case 4: {
        // The same values twice, far apart.
        const auto shifted = [&](const Tensor& y, int64_t i) { return y * 0.5 + Mean(Softmax(b + i), 1); };
        repeat(shifted);
        return repeat(shifted);
      }
      case 5: {
        const Tensor table = BroadcastTo(Linspace(0, 1, kSide, DType::kF64), {kSide, kSide});
        return repeat([&](const Tensor& y, int64_t i) { return Cos(y) * Sin(table + i); });
      }
      case 6: return Cast(Cast(Floor(4 * a), DType::kBF16) * 0.25 + Cast(b > 0, DType::kBF16), DType::kF64);
      case 7: return Cond(Sum(a) > 0.123, Sin, Cos, b);
      case 8: {
        const auto step = [&](const Tensor& h, const Tensor& entry) {
          return std::pair(Sin(h + entry), Select(h, 0, 0));
        };
        const auto [last, rows] = Scan(step, a, Slice(b, 0, 0, turns));
        return last + Mean(rows, 0);
      }
      case 9: return Checkpoint([&](const Tensor& y) { return Sigmoid(Sin(y) * b); })(a);
      case 10: return AssignSlice(variable_, 1, Scalar(turns), Slice(a, 1, 0, 2)).ok() ? variable_ * b : Tensor();
      case 11: return Scatter(std::move(a), BroadcastTo(Scalar(turns), {1, kSide}), Slice(b, 0, 3, 4), 0);
      case 12: return a - Max(b * b, 0, {.keep_dims = true});
      default: return Reshape(Flatten(Transpose(a)), {kSide, kSide});
    }
  }

  std::mt19937 engine_;
  const Variable& variable_;
  TensorVector values_;
};

class RandomMemoryTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, RandomMemoryTest, testing::Range(0, 12));

TEST_P(RandomMemoryTest, CompiledMatchesEagerInResultsAndInPeakMemory) {
  const Tensor x = Sample({RandomMotifs::kSide, RandomMotifs::kSide}, GetParam());
  for (const bool differentiate : {false, true}) {
    const auto run = [&](bool compile) {
      const Variable variable(x / 2);
      const auto f = [&](const Tensor& y) { return RandomMotifs(GetParam(), y, variable).Run(differentiate ? 4 : 8); };
      const auto whole = [&](const Tensor& y) { return differentiate ? Vjp(f, y).pullback(y) : f(y); };
      return TensorVector{compile ? Compile(whole)(x) : whole(x), variable};
    };
    const PeakAndResults eager = OnItsOwnCpu([&] { return run(false); });
    const PeakAndResults compiled = OnItsOwnCpu([&] { return run(true); });
    EXPECT_TRUE(AllMatch(compiled.results, eager.results, 1e-9)) << differentiate;
    EXPECT_LE(compiled.peak_mb, 1.5 * eager.peak_mb + 8) << differentiate;
  }
}

TEST(CompiledMemoryTest, TheGradientOfManySelectsIsSummedAsItComes) {
  const auto f = [](const Tensor& x) {
    Tensor h = Zeros(64, DType::kF64);
    for (int t = 0; t < 300; ++t) h = Tanh(h + Select(x, 0, t));
    return Sum(h);
  };
  EXPECT_TRUE(CompilesInEagerMemory(Grad(f), Sample({300, 64})));
}

TEST(CompiledMemoryTest, FoldingKeepsNoIntermediateConstant) {
  const Tensor table = Sample(100'000);
  const auto f = [&](const Tensor& x) {
    Tensor y = table;
    for (int i = 0; i < 40; ++i) y = Sin(y);
    return y * x;
  };
  EXPECT_TRUE(CompilesInEagerMemory(f, Scalar(2.0)));
}

TEST(CompiledMemoryTest, AViewIsReadWhereItLiesWhateverItsStrides) {
  const Tensor table = Sample({40'000, 65});
  const auto f = [](const Tensor& rows) { return Sum(Take(rows, Arange(32)), 1); };
  EXPECT_TRUE(CompilesInEagerMemory(f, Slice(table, 1, 0, 64)));

  const auto g = Compile([](const Tensor& x) { return Softmax(Reshape(x, {6})) + Sum(x); });
  for (int64_t step = 1; step < 12; ++step) {
    const Tensor x = Slice(table, {{0, 2 * step, step}, {0, 3}});
    EXPECT_TRUE(Matches(g(x), Softmax(Reshape(x, {6})) + Sum(x), 1e-14)) << step;
  }
}

TEST(CompiledMemoryTest, AScanKeepsOnlyItsCarryAndItsStacks) {
  const auto step = [](const Tensor& h, const Tensor& entry) { return std::pair(h + entry, Select(h + entry, 0, 0)); };
  const auto f = [&](const Tensor& x) { return Scan(step, Zeros(50'000, DType::kF64), x).second; };
  const Tensor x = Sample(100);
  for (const bool compile : {false, true}) {
    const PeakAndResults measured = OnItsOwnCpu([&] { return TensorVector{compile ? Compile(f)(x) : f(x)}; });
    EXPECT_TRUE(Matches(measured.results[0], CumSum(x, 0), 1e-13));
    EXPECT_LT(measured.peak_mb, 2);
  }
}

TEST(CompiledMemoryTest, AValueIsNotWrittenOverWhileAViewOfItIsNeeded) {
  const auto f = [](const Tensor& x) {
    const Tensor y = Softmax(x);
    const Tensor z = Softmax(-x);
    const Tensor slope = Grad([](const Tensor& v) { return Sum(Tanh(v) * v); })(Softmax(x * x));
    return Stack({Exp(y) + Transpose(y), UpdateSlice(z, {{0, 1}}, Select(z, 1, 2)), slope,
                  Cond(Sum(x) > 0, StopGradient, Neg, z) * Exp(z)});
  };
  EXPECT_TRUE(CompilesInEagerMemory(f, Sample({70, 70}, 0, 0, 1)));
}

TEST(MemoryPlanTest, BlocksThatAreLiveTogetherNeverOverlap) {
  std::mt19937 engine(0);
  for (const size_t count : {50, 1500}) {
    std::vector<internal::PlannedBlock> blocks;
    while (blocks.size() < count) {
      const auto first = static_cast<int>(engine() % 300);
      blocks.push_back({static_cast<int64_t>(engine() % 5000), first, first + static_cast<int>(engine() % 20)});
    }
    const int64_t size = internal::PlanMemory(absl::MakeSpan(blocks));
    int overlaps = 0;
    for (const internal::PlannedBlock& a : blocks) {
      EXPECT_TRUE(a.offset % 64 == 0 && a.offset + a.bytes <= size);
      for (const internal::PlannedBlock* b = blocks.data(); b != &a; ++b) {
        overlaps += a.first <= b->last && b->first <= a.last && a.offset < b->offset + b->bytes &&
                            b->offset < a.offset + a.bytes
                        ? 1
                        : 0;
      }
    }
    EXPECT_EQ(overlaps, 0);
  }
}

}  // namespace
}  // namespace spool
