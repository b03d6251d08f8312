// Remote devices, with one server or more.
#include <complex>

#include "tests/devices/ranks.h"

namespace spool {
namespace {

using Devices = std::vector<Device>;

DeviceContext& ContextOf(Device device) { return *cast<DeviceContext>(DefaultContext().FindDevice(device)); }

TEST(RemoteTest, KeepsValuesWhereTheyAreUntilTheyAreRead) {
  WithRemoteDevices([](const Devices& remote) {
    EXPECT_EQ(remote[0], "rank1/cpu:0");
    const DeviceScope here("cpu");
    const Tensor x = Sample({300, 200});
    const Tensor there = Tanh(Transpose(ToDevice(x, remote.front())));
    const RemoteTraffic before = TrafficOf(remote.back());
    const Tensor moved = ToDevice(there, remote.back()) * 2;
    EXPECT_EQ(moved.device(), remote.back());
    EXPECT_TRUE(Matches(ToDevice(Sum(moved), "cpu"), Sum(2 * Tanh(x)), 1e-12));
    const RemoteTraffic after = TrafficOf(remote.back());
    EXPECT_LT(after.bytes_sent + after.bytes_received - before.bytes_sent - before.bytes_received, 1000);
    EXPECT_TRUE(Matches(moved, 2 * Tanh(Transpose(x))));
    EXPECT_TRUE(FailsWith(moved + Transpose(x), "copy it with ToDevice"));
  });
}

TEST(RemoteTest, CarriesEveryDtypeAndEveryKindOfNumber) {
  WithRemoteDevices([](const Devices& remote) {
    const DeviceScope here("cpu");
    for (int code = 0; code < kNumDTypes; ++code) {
      for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3, 2000}}) {
        const Tensor x = Cast(Sample(shape, 0, 0, 100), static_cast<DType>(code));
        const Tensor back = ToDevice(ToDevice(ToDevice(x, remote.front()), remote.back()), "cpu");
        EXPECT_TRUE(Holds(All(back == x), {}, {1})) << ToString(x.spec());
      }
    }
    const DeviceScope there(remote[0]);
    EXPECT_EQ((Scalar<int64_t>(1) + (INT64_MAX - 1)).Item<int64_t>().value(), INT64_MAX);
    EXPECT_EQ((Scalar(2.0) * std::complex(1.0, -3.0)).Item<std::complex<double>>().value(), std::complex(2.0, -6.0));
  });
}

TEST(RemoteTest, MakesOneRoundTripForTenThousandOps) {
  WithRemoteDevices([](const Devices& remote) {
    Tensor x = ToDevice(F64({0, 1}), remote[0]);
    for (int i = 0; i < 10'000; ++i) x = x + 1;
    EXPECT_EQ(TrafficOf(remote[0]).round_trips, 0);
    EXPECT_EQ(x.ToVector<double>().value(), (std::vector<double>{10'000, 10'001}));
    EXPECT_EQ(TrafficOf(remote[0]).round_trips, 1);
  });
}

TEST(RemoteTest, FreesWhatTheClientDrops) {
  WithRemoteDevices([](const Devices& remote) {
    DeviceContext& device = ContextOf(remote[0]);
    const int64_t before = device.memory().live_bytes;
    {
      const DeviceScope there(remote[0]);
      const Variable total(Zeros(10'000) + 0);
      const auto add = Compile([&](const Tensor& x) { return total.Assign(total + x).ok(); });
      device.ResetPeakMemory();
      for (int i = 0; i < 500; ++i) add(Exp(Zeros(10'000)));
      EXPECT_TRUE(Holds(Min(total), {}, {500}));
      EXPECT_LT(device.memory().peak_bytes - before, 10 * 40'000);
    }
    device.ReleaseCachedMemory();
    EXPECT_EQ(device.memory().live_bytes, before);
  });
}

TEST(RemoteTest, DifferentiatesAcrossServers) {
  WithRemoteDevices([](const Devices& remote) {
    const auto f = [&](const Tensor& x) {
      return ToDevice(Sum(3 * ToDevice(Pow(ToDevice(x, remote.front()), 3), remote.back())), "cpu");
    };
    const Tensor x = F64({1, 2});
    EXPECT_TRUE(Holds(Grad(f)(x), {2}, {9, 36}, 1e-14));
    EXPECT_TRUE(Holds(Compile(Grad(f))(x), {2}, {9, 36}, 1e-14));
    EXPECT_TRUE(Holds(Hessian(f)(x), {2, 2}, {18, 0, 0, 36}, 1e-14));
  });
}

TEST(RemoteTest, TrainsAndResumesAsALocalDeviceDoes) {
  const Tensor local = WeightsOfOneRank(8);
  WithRemoteDevices([&](const Devices& remote) {
    const std::string path = TemporaryPath("remote.safetensors");
    const DeviceScope there(remote.back());
    Lesson first(0, {});
    EXPECT_TRUE(Succeeds(first.Train(4)));
    EXPECT_TRUE(Succeeds(nn::SaveCheckpoint(first.State(), path)));
    Lesson second(1, {});
    EXPECT_TRUE(Succeeds(nn::LoadCheckpoint(second.State(), path)));
    EXPECT_TRUE(Succeeds(second.Train(4, /*compiled=*/true)));
    EXPECT_EQ(second.Weights().device(), remote.back());
    EXPECT_TRUE(Matches(second.Weights(), local, 1e-5));
  });
}

TEST(RemoteTest, SendsACompiledStepOnceAndTakesStepsWithoutWaiting) {
  const auto train = [](bool compiled, const std::function<void(int)>& after_step) {
    Generator rng(0);
    const nn::Sequential net({nn::Linear(5, 64, rng), nn::Dropout(0.2, rng), Tanh, nn::Linear(64, 1, rng)});
    nn::Adam adam(nn::Parameters(net));
    const Tensor x = RandomNormal({8, 5}, rng);
    const auto step = [&] { return adam.Minimize([&] { return Mean(Square(net(x) - 1)); }); };
    const auto fast = Compile(step);
    Tensor loss;
    for (int i = 0; i < 20; after_step(i++)) loss = compiled ? fast() : step();
    return loss;
  };
  const Tensor local = train(false, [](int) {});
  WithRemoteDevices([&](const Devices& remote) {
    const DeviceScope there(remote[0]);
    for (const bool compiled : {false, true}) {
      std::vector<RemoteTraffic> traffic;
      EXPECT_TRUE(Matches(train(compiled, [&](int) { traffic.push_back(TrafficOf(remote[0])); }), local, 1e-5));
      EXPECT_EQ(traffic[19].round_trips, traffic[0].round_trips);
      EXPECT_TRUE(!compiled || traffic[19].bytes_sent - traffic[1].bytes_sent < 18 * 100);
    }
  });
}

TEST(RemoteTest, CarriesAnErrorBackInItsTensorAndKeepsTheVariables) {
  WithRemoteDevices([](const Devices& remote) {
    const DeviceScope there(remote.front());
    const Variable v(F64({1, 2, 3}));
    const Tensor held = v;
    const auto step = [&](const Tensor& index) {
      Tensor next = v + Take(v, index);
      v.Assign(next).IgnoreError();
      return next;
    };
    const auto fast = Compile(step);
    for (const Tensor& failed : {step(Scalar<int64_t>(7)), fast(Scalar<int64_t>(7))})
      EXPECT_TRUE(FailsWith(ToDevice(failed, remote.back()) + 1, "Take: index 7 is out of range"));
    EXPECT_TRUE(FailsWith(MatMul(v, Ones(4, DType::kF64)), "MatMul: cannot multiply"));
    EXPECT_TRUE(Holds(v, {3}, {1, 2, 3}));
    for (int i = 0; i < 2; ++i) fast(Scalar<int64_t>(0));
    EXPECT_TRUE(Holds(v, {3}, {4, 5, 6}));
    EXPECT_TRUE(Holds(held, {3}, {1, 2, 3}));
  });
}

TEST(RemoteTest, RunsLoopsSolversAndTransforms) {
  const auto all = [] {
    const auto doubled = [](const Tensor& x) {
      return While([](const Tensor& y) { return Sum(y) < 100; }, [](const Tensor& y) { return 2 * y; }, x);
    };
    const auto root = [](const Tensor& a) {
      return Sum(FindRoot([&](const Tensor& x) { return x * x - a; }, OnesLike(a)).x);
    };
    const auto spectrum = [](const Tensor& x) { return Sum(Abs(Rfft(Checkpoint(Sin)(x)))); };
    const Tensor x = F64({1, 2, 4});
    return std::vector{doubled(x), Compile(doubled)(x), Grad(root)(x), Compile(Grad(root))(x),
                       Compile(Grad(spectrum))(x)};
  };
  const std::vector<Tensor> local = all();
  WithRemoteDevices([&](const Devices& remote) {
    const DeviceScope there(remote[0]);
    EXPECT_TRUE(AllMatch(all(), local, 1e-10));
  });
}

absl::Status TripleKernel(const CpuKernelCall& call) {
  for (int64_t i = 0; i < call.output(0).size(); ++i) call.out<double>(0)[i] = 3 * call.in<double>(0)[i];
  return absl::OkStatus();
}
constexpr CpuKernel kTripleKernel{.run = TripleKernel};
constexpr OpDef kTriple{.name = "Triple", .shape_rule = SameAsInputShape, .cpu_kernel = &kTripleKernel};

TEST(RemoteTest, RunsAnOpOfYourOwnOnTheServerThatHasItAndElseOnTheClient) {
  const OpDef* const ops[] = {&kTriple};
  for (const bool served : {true, false}) {
    const auto use = [&](const Devices& remote) {
      const auto f = [](const Tensor& x) { return OpCall(kTriple, x + 1).Run(); };
      const Tensor y = Compile(f)(f(ToDevice(F64({1, 2}), remote[0])));
      EXPECT_EQ(TrafficOf(remote[0]).round_trips, served ? 0 : 2);
      EXPECT_EQ(y.device(), remote[0]);
      EXPECT_TRUE(Holds(y, {2}, {21, 30}));
    };
    WithRemoteDevices(use, {.ops = absl::MakeSpan(ops).first(served ? 1 : 0)});
  }
}

TEST(RemoteTest, ServesSeveralThreadsOfTheClient) {
  WithRemoteDevices([](const Devices& remote) {
    const Variable count(ToDevice(Scalar(0.0), remote.front()));
    const auto increment = Compile([&] { return count.Assign(count + 1).ok(); });
    {
      std::vector<std::jthread> threads;
      for (int thread = 0; thread < 4; ++thread) {
        threads.emplace_back([&, thread] {
          for (int i = 0; i < 50; ++i) {
            increment();
            const Tensor x = ToDevice(Scalar(1.0 * i), thread % 2 == 0 ? remote.front() : remote.back());
            EXPECT_TRUE(
                Holds(ToDevice(x + thread, thread % 2 == 0 ? remote.back() : remote.front()), {}, {1.0 * i + thread}));
          }
        });
      }
    }
    EXPECT_TRUE(Holds(count, {}, {200}));
  });
}

TEST(RemoteTest, GoesOnWithoutAServerThatHasStopped) {
  OnEachRank([](const Communicator& world) {
    const CancellationToken token;
    if (world.rank() == 1) {
      const std::jthread stop([&] {
        EXPECT_TRUE(Succeeds(world.Barrier()));
        token.Cancel();
      });
      const CancellationScope scope(token);
      EXPECT_TRUE(absl::IsCancelled(ServeDevices(world)));
      return;
    }
    if (world.rank() > 1) {
      const std::jthread waiting([&] { EXPECT_TRUE(Succeeds(world.Barrier())); });
      EXPECT_TRUE(Succeeds(ServeDevices(world)));
      return;
    }
    const Devices remote = ConnectDevices(world).value();
    const Tensor lost = ToDevice(F64({1}), remote.front());
    const Tensor kept = ToDevice(F64({2}), world.size() > 2 ? remote.back() : Device::Cpu());
    EXPECT_TRUE(Succeeds(world.Barrier()));
    absl::Status status;
    while (status.ok()) status = (lost + 1).status();
    EXPECT_TRUE(FailsWith(status, "rank1/cpu:0: rank 1 has"));
    EXPECT_TRUE(FailsWith(ToDevice(lost, kept.device()), "rank 1 has"));
    EXPECT_TRUE(Holds(kept + 1, {1}, {3}));
  });
}

}  // namespace
}  // namespace spool
