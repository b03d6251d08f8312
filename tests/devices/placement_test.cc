#include <thread>

#include "tests/expect.h"

namespace spool {
namespace {

class PlacementTest : public testing::Test {
 protected:
  const std::vector<Device> cpus = *EnableCpus(3);
  const Tensor small = F64({2});
  const Tensor large = ToDevice(F64({1, 2, 3}), "cpu:1");
};

TEST_F(PlacementTest, ListsDevicesAndCreatesTensorsOnThatOfTheScope) {
  EXPECT_EQ(cpus, (std::vector<Device>{"cpu", "cpu:1", "cpu:2"}));
  const std::vector<Device> listed = ListDevices();
  EXPECT_EQ(listed[0], "cpu:0");
  EXPECT_EQ(std::ranges::count(listed, Device("cpu:2")), 1);

  const DeviceScope scope("cpu:2");
  EXPECT_EQ(Zeros(3).device(), "cpu:2");
  EXPECT_EQ(Softmax(large * 2, 0).device(), "cpu:1");
  EXPECT_EQ(Compile([](const Tensor& x) { return Transpose(Exp(x) + Unsqueeze(x, 1)); })(large).device(), "cpu:1");
  EXPECT_TRUE(FailsWith(ToDevice(small, "cpu:99"), "there is no device \"cpu:99\"; EnableCpus"));
  EXPECT_TRUE(FailsWith(EnableCpus(0).status(), "EnableCpus: needs 1 to"));
}

TEST_F(PlacementTest, CountsEachDevicesMemoryApart) {
  const auto live = [](Device device) {
    return cast<DeviceContext>(DefaultContext().FindDevice(device))->memory().live_bytes;
  };
  const int64_t on_first = live("cpu");
  const int64_t on_third = live("cpu:2");
  const Tensor copy = ToDevice(Zeros(1024), "cpu:2");
  EXPECT_EQ(live("cpu"), on_first);
  EXPECT_EQ(live("cpu:2"), on_third + 4096);
}

TEST_F(PlacementTest, RefusesInputsOnSeveralDevicesByDefault) {
  const char* message = "Mul: runs on cpu:1, but f64[1] is on cpu:0; copy it with ToDevice";
  EXPECT_TRUE(FailsWith(small * large, message));
  EXPECT_TRUE(FailsWith(Grad([&](const Tensor& x) { return Sum(x * large); })(small), message));
  EXPECT_TRUE(FailsWith(Compile([&](const Tensor& x) { return x * large; })(small), message));
  EXPECT_TRUE(FailsWith(F64({1, 2, 3}) + large, "is on cpu:1"));
  EXPECT_TRUE(FailsWith(Variable(large).Assign(F64({1, 2, 3})), "runs on cpu:1"));
  const ContextScope only_first(DefaultCpu());
  EXPECT_TRUE(FailsWith(large + large, "runs on cpu:0, but f64[3] is on cpu:1"));
}

TEST_F(PlacementTest, FollowsThePolicyOfTheContextUnlessTheThreadHasOne) {
  PlacementContext warning(PlacementPolicy::kCopyAndWarn);
  const ContextScope scope(warning);
  testing::internal::CaptureStderr();
  const Tensor product = small * large;
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "spool: Mul: copying f64[1] from cpu:0 to cpu:1\n");
  EXPECT_TRUE(Holds(product, {3}, {2, 4, 6}));
  EXPECT_EQ(product.device(), "cpu:1");

  warning.SetPlacementPolicy(PlacementPolicy::kCopy);
  testing::internal::CaptureStderr();
  EXPECT_TRUE((small * large).ok());
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  const PlacementPolicyScope strict(PlacementPolicy::kRefuse);
  EXPECT_FALSE((small * large).ok());
  std::jthread([&] {
    const ContextScope same(warning);
    EXPECT_TRUE((small * large).ok());
  }).join();
}

TEST_F(PlacementTest, SendsGradientsBackAcrossCopiesThatThePolicyMade) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    const PlacementPolicyScope copying(PlacementPolicy::kCopy);
    return Sum(a * b * b);
  };
  for (const auto& [of_small, of_large] : {Grad<0, 1>(f)(small, large), Compile(Grad<0, 1>(f))(small, large)}) {
    EXPECT_TRUE(Holds(of_small, {1}, {14}));
    EXPECT_EQ(of_small.device(), "cpu:0");
    EXPECT_TRUE(Holds(of_large, {3}, {4, 8, 12}));
    EXPECT_EQ(of_large.device(), "cpu:1");
  }
  EXPECT_TRUE(Holds(Jvp([&](const Tensor& a) { return f(a, large); }, small, F64({1})).tangent, {}, {14}));
}

TEST_F(PlacementTest, TrainsAModelThatSpansTwoDevices) {
  const auto train = [](Device second, bool compiled) {
    const Variable a(Sample({4, 3}, 1));
    const Variable b(ToDevice(Sample({3, 2}, 2), second));
    nn::Adam adam({a, b}, {.learning_rate = 0.1}, {.skip_non_finite = true, .clip_norm = 1});
    const auto step = [&](const Tensor& x) {
      return adam.Minimize([&] { return Sum(Square(MatMul(ToDevice(Tanh(MatMul(x, a)), second), b))); });
    };
    const auto fast = Compile(step);
    for (int i = 0; i < 3; ++i)
      EXPECT_TRUE(Succeeds((compiled ? fast(Sample({5, 4})) : step(Sample({5, 4}))).status()));
    EXPECT_EQ(b.Read().device(), second);
    const nn::RunState state = {{"a", a}, {"b", b}, {"adam", adam}};
    EXPECT_TRUE(Succeeds(SaveCheckpoint(state, TemporaryPath("spanning"))));
    EXPECT_TRUE(Succeeds(LoadCheckpoint(state, TemporaryPath("spanning"))));
    return std::vector<Tensor>{a, b};
  };
  for (const bool compiled : {false, true})
    EXPECT_TRUE(AllMatch(train("cpu:1", compiled), train("cpu:0", false), 1e-12));
}

}  // namespace
}  // namespace spool
