#include "tests/devices/gate.h"
#include "tests/devices/ranks.h"

namespace spool {
namespace {

// The parameter says whether the devices are async.
class ParallelDeviceTest : public testing::TestWithParam<bool> {
 protected:
  static std::unique_ptr<ParallelDevice> Make(Device name, const std::vector<Device>& components) {
    return *ParallelDevice::Create(name, components, {.async = GetParam()});
  }

  const std::vector<Device> cpus = *EnableCpus(4);
  const std::unique_ptr<ParallelDevice> pair = Make("pair", {"cpu:1", "cpu:2"});
};

TEST_P(ParallelDeviceTest, RunsEachOpOnEveryComponent) {
  const Tensor x = Pack({F64({1, 2}), F64({3, 4})}, "pair");
  const Tensor y = Sum(x * ToDevice(F64({10, 1}), "pair") + F64({0.5}));
  EXPECT_EQ(y.device(), "pair");
  const std::vector<Tensor> parts = Unpack(y);
  EXPECT_TRUE(AllMatch(parts, {F64({13}, {}), F64({35}, {})}));
  EXPECT_EQ(parts[0].device(), "cpu:1");
  EXPECT_EQ(parts[1].device(), "cpu:2");

  EXPECT_TRUE(FailsWith(y.Item<double>().status(), "has another value on cpu:2 than on cpu:1; Unpack it"));
  EXPECT_TRUE(FailsWith(ToDevice(y, "cpu"), "has another value"));
  EXPECT_TRUE(Holds(ToDevice(AllReduce(y, pair->communicator()), "cpu"), {}, {48}));
  const DeviceScope scope("pair");
  EXPECT_TRUE(Holds(Eye(2), {2, 2}, {1, 0, 0, 1}));
}

TEST_P(ParallelDeviceTest, GivesEachComponentAThread) {
  const Gate gate;
  const std::jthread opener([] { Gate::AwaitArrivals(2), Gate::Open(); });
  EXPECT_TRUE(Holds(Gate::Pass(ToDevice(F64({1}), "pair")), {1}, {1}));
}

TEST_P(ParallelDeviceTest, RefusesPartsThatDoNotFit) {
  EXPECT_TRUE(FailsWith(Pack({F64({1})}, "pair"), "Pack: pair:0 has 2 components, but got 1 parts"));
  EXPECT_TRUE(FailsWith(Pack({F64({1}), Zeros(1)}, "pair"), "need one dtype and rank, but got f64[1] and f32[1]"));
  EXPECT_TRUE(FailsWith(ParallelDevice::Create("other", {}).status(), "at least one component"));
  EXPECT_TRUE(FailsWith(ParallelDevice::Create("other", {"cpu:77"}).status(), "there is no device \"cpu:77\""));
  const Tensor old = ToDevice(F64({1}), Make("brief", {"cpu:1"})->device());
  EXPECT_FALSE(old.ok() && Exp(old).ok());
}

TEST_P(ParallelDeviceTest, TakesPartsOfDifferentSizes) {
  const std::vector<Tensor> parts = {Sample({2, 3}, 1), Sample({5, 3}, 2)};
  const Tensor x = Pack(parts, "pair");
  EXPECT_EQ(x.shape(), (Shape{-1, 3}));
  EXPECT_EQ(x.dim(0), -1);
  EXPECT_EQ(ToString(x), "f64[-1,3] <parts of different sizes>");
  const auto f = [](const Tensor& rows) { return Mean(Softmax(MatMul(Tanh(rows), Sample({3, 4})), 0) * 2, 0); };
  EXPECT_EQ(f(x).shape(), Shape(4));
  EXPECT_TRUE(AllMatch(Unpack(f(x)), {f(parts[0]), f(parts[1])}));

  EXPECT_TRUE(FailsWith(x + Sample({2, 3}), "Add: cannot broadcast f64[5,3] with f64[2,3] (on cpu:2)"));
  EXPECT_TRUE(FailsWith(x.ToVector<double>().status(), "differ in size"));
  EXPECT_TRUE(FailsWith(Grad([&](const Tensor& w) { return Sum(x * w); })(F64({1})), "differ in size"));
  EXPECT_TRUE(FailsWith(AllReduce(x, pair->communicator()), "differ in size"));
}

TEST_P(ParallelDeviceTest, NeverComputesWithASizeOfMinusOne) {
  const std::vector<Tensor> parts = {Sample({2, 4}, 1, 0.1, 1), Sample({5, 4}, 2, 0.1, 1)};
  using F = Tensor (*)(const Tensor&);
  const F functions[] = {[](auto& x) { return Var(x); },
                         [](auto& x) { return Std(x, 0); },
                         [](auto& x) { return Prod(x); },
                         [](auto& x) { return LogSumExp(x); },
                         [](auto& x) { return Norm(x); },
                         [](auto& x) { return MseLoss(x, x * 2); },
                         [](auto& x) { return HuberLoss(x, x * 2); },
                         [](auto& x) { return CrossEntropy(x, ArgMax(x, 1)); },
                         [](auto& x) { return Slice(x, 0, 1, 3); },
                         [](auto& x) {
                           return Slice(x, {{1}, {1}});
                         },
                         [](auto& x) { return Select(x, 0, -1); },
                         [](auto& x) {
                           return Concat({x, x});
                         },
                         [](auto& x) {
                           return Stack({x, x});
                         },
                         [](auto& x) { return Flip(x, 0); },
                         [](auto& x) { return Roll(x, 1, 0); },
                         [](auto& x) { return Tile(x, 2); },
                         [](auto& x) { return Tril(x); },
                         [](auto& x) { return CumSum(x, 0); },
                         [](auto& x) { return Unstack(x)[0]; },
                         [](auto& x) { return Unsqueeze(x, 0); },
                         [](auto& x) {
                           return Pad(x, {{1, 1}, {1, 1}});
                         },
                         [](auto& x) {
                           return Einsum("ij,ik->jk", {x, x});
                         },
                         [](auto& x) { return LayerNorm(x, {}, {}); },
                         [](auto& x) { return All(x > 0.2); },
                         [](auto& x) { return Clip(x, 0.3, 0.6); },
                         [](auto& x) { return OneHot(ArgMax(x, 1), 4); },
                         [](auto& x) {
                           return Linear(x, Sample({3, 4}));
                         }};
  for (const F& f : functions) {
    SCOPED_TRACE(&f - functions);
    const Tensor y = f(Pack(parts, "pair"));
    EXPECT_TRUE(y.ok() ? AllMatch(Unpack(y), {f(parts[0]), f(parts[1])}) : FailsWith(y, "differ in size; Unpack it"));
  }
}

TEST_P(ParallelDeviceTest, DifferentiatesThroughPackingAndReplicating) {
  const auto f = [&](const Tensor& shared, const Tensor& first, const Tensor& second) {
    const Tensor x = Pack({first, second}, "pair");
    const std::vector<Tensor> y = Unpack(Sin(x * shared));
    const Tensor mean = AllReduce(x * x * shared, pair->communicator(), ReduceOp::kMean);
    return Sum(ToDevice(y[0], "cpu") + 2 * ToDevice(y[1], "cpu") + ToDevice(mean, "cpu"));
  };
  const auto plain = [](const Tensor& shared, const Tensor& first, const Tensor& second) {
    return Sum(Sin(first * shared) + 2 * Sin(second * shared) + (first * first + second * second) * shared / 2);
  };
  const auto all_orders = [](const auto& g) {
    const auto [a, b, c] = Grad<0, 1, 2>(g)(Sample(3, 1), Sample(3, 2), Sample(3, 3));
    const auto slope = [&](const Tensor& shared) { return Sum(Square(Grad(g)(shared, Sample(3, 2), Sample(3, 3)))); };
    EXPECT_EQ(c.device(), "cpu");
    return std::vector{a,
                       b,
                       c,
                       Grad(slope)(Sample(3, 1)),
                       Compile(slope)(Sample(3, 1)),
                       Vmap(slope)(Sample({2, 3})),
                       Jvp(slope, Sample(3, 1), Sample(3, 4)).tangent};
  };
  EXPECT_TRUE(AllMatch(all_orders(f), all_orders(plain), 1e-12));
}

TEST_P(ParallelDeviceTest, ReportsTheRealErrorAndGoesOn) {
  const Variable v(ToDevice(F64({7}), "pair"));
  const Gate gate;
  // The first component waits at the gate until the failure of the second cancels it.
  const Tensor failed = Exp(Gate::Pass(Pack({F64({1}), F64({-1})}, "pair")));
  EXPECT_EQ(failed.status(), absl::InvalidArgumentError("Gate: got a negative number (on cpu:2)"));
  EXPECT_TRUE(FailsWith(Unpack(failed)[0], "got a negative number"));
  EXPECT_TRUE(FailsWith(AllReduce(failed, pair->communicator()), "got a negative number"));
  EXPECT_TRUE(FailsWith(v.Assign(failed), "got a negative number"));
  EXPECT_TRUE(Holds(AllReduce(v, pair->communicator()), {1}, {14}));

  pair->communicator().Abort("enough");
  EXPECT_TRUE(Holds(AllReduce(v, pair->communicator()), {1}, {14}));
}

TEST_P(ParallelDeviceTest, Nests) {
  const std::unique_ptr<ParallelDevice> other = Make("other", {"cpu:0", "cpu:3"});
  const std::unique_ptr<ParallelDevice> outer = Make("outer", {"pair", "other"});
  const auto pack = [](const Tensor& last) {
    return Pack({Pack({F64({1}), F64({2})}, "pair"), Pack({F64({3}), last}, "other")}, "outer");
  };
  const auto leaves = [](const Tensor& x) {
    std::vector<Tensor> all;
    for (const Tensor& half : Unpack(x)) std::ranges::copy(Unpack(half), std::back_inserter(all));
    return all;
  };
  const Tensor x = pack(F64({4})) * F64({10});
  EXPECT_TRUE(AllMatch(leaves(x), {F64({10}), F64({20}), F64({30}), F64({40})}));
  EXPECT_EQ(leaves(x).back().device(), "cpu:3");
  EXPECT_TRUE(AllMatch(leaves(AllReduce(x, outer->communicator())), {F64({40}), F64({60}), F64({40}), F64({60})}));
  EXPECT_TRUE(Holds(leaves(Sum(pack(F64({4, 5})) + 1)).back(), {}, {11}));
  EXPECT_TRUE(Holds(Grad([&](const Tensor& w) { return Sum(x * w); })(F64({1})), {1}, {100}));
  EXPECT_TRUE(FailsWith(Gate::Pass(pack(F64({-1}))), "got a negative number (on cpu:3)"));
}

TEST_P(ParallelDeviceTest, TrainsAsOneDeviceDoesOnTheWholeBatch) {
  const Tensor want = WeightsOfOneRank(6);
  const std::unique_ptr<ParallelDevice> four = Make("four", cpus);
  for (ParallelDevice* device : {pair.get(), four.get()}) {
    const DeviceScope scope(device->device());
    const Communicator& ranks = device->communicator();
    Lesson lesson(0, ranks);
    EXPECT_TRUE(Succeeds(lesson.Train(3)));
    EXPECT_TRUE(Succeeds(SaveCheckpoint(lesson.State(), TemporaryPath("parallel"), ranks)));
    Lesson resumed(1, ranks);
    EXPECT_TRUE(Succeeds(LoadCheckpoint(resumed.State(), TemporaryPath("parallel"), ranks)));
    EXPECT_TRUE(Succeeds(resumed.Train(3, /*compiled=*/true)));
    const std::vector<Tensor> replicas = Unpack(resumed.Weights());
    EXPECT_TRUE(Matches(replicas[0], want, 1e-5));
    EXPECT_TRUE(AllMatch(replicas, std::vector(ranks.size(), replicas[0])));
  }
}

TEST_P(ParallelDeviceTest, TakesUnevenBatchesAndResumesEachComponentsBuffers) {
  Lesson alone(0, {}, 22);
  EXPECT_TRUE(Succeeds(alone.Train(6)));
  const std::unique_ptr<ParallelDevice> four = Make("four", cpus);
  const DeviceScope scope(four->device());
  const Communicator& ranks = four->communicator();
  Lesson lesson(0, ranks, 22);
  EXPECT_TRUE(Succeeds(lesson.Train(6)));
  EXPECT_TRUE(Matches(Unpack(lesson.Weights())[3], alone.Weights(), 1e-5));

  const Variable own(Shard(Arange(4), ranks));
  EXPECT_TRUE(Succeeds(nn::SaveCheckpoint({{"own", own}}, "mem://components", ranks)));
  EXPECT_TRUE(Succeeds(own.Assign(ZerosLike(own))));
  EXPECT_TRUE(Succeeds(nn::LoadCheckpoint({{"own", own}}, "mem://components", ranks)));
  EXPECT_TRUE(Holds(AllGather(own, ranks), 4, {0, 1, 2, 3}));
}

TEST_P(ParallelDeviceTest, ShardsTheOptimizersStateAndResumesIt) {
  const Tensor want = WeightsOfOneRank(6);
  const DeviceScope scope(pair->device());
  const Communicator& ranks = pair->communicator();
  Lesson lesson(0, ranks, 24, /*shard_state=*/true);
  EXPECT_TRUE(Succeeds(lesson.Train(3)));
  EXPECT_TRUE(Succeeds(SaveCheckpoint(lesson.State(), "mem://shards", ranks)));
  Lesson resumed(1, ranks, 24, /*shard_state=*/true);
  EXPECT_TRUE(Succeeds(LoadCheckpoint(resumed.State(), "mem://shards", ranks)));
  EXPECT_TRUE(Succeeds(resumed.Train(3, /*compiled=*/true)));
  EXPECT_TRUE(AllMatch(Unpack(resumed.Weights()), {want, want}, 1e-5));
}

TEST_P(ParallelDeviceTest, NormalisesOverItsComponentsAsOneDeviceDoes) {
  const std::unique_ptr<ParallelDevice> four = Make("four", cpus);
  for (const int64_t examples : {8, 9, 3}) {
    const std::vector<Tensor> alone = TrainWithBatchNorm({}, examples, false, false);
    const DeviceScope scope(four->device());
    for (const bool compiled : {false, true}) {
      std::vector<Tensor> last;
      for (const Tensor& all : TrainWithBatchNorm(four->communicator(), examples, compiled, false))
        last.push_back(Unpack(all).back());
      EXPECT_TRUE(AllMatch(last, alone, 1e-7)) << examples;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(SyncAndAsync, ParallelDeviceTest, testing::Bool());

}  // namespace
}  // namespace spool
