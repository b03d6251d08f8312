#include "tests/expect.h"

namespace spool {
namespace {

class NotedHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"NotedHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  NotedHandle(Device device, const Tensor& value) : AbstractTensorHandle(kKind, value.spec(), device), below(value) {}
  absl::Status CopyToHost(void* destination) const override { return below.handle()->CopyToHost(destination); }

  Tensor below;
};

class NotingDevice final : public CustomDevice {
 public:
  static constexpr Kind kKind{"NotingDevice", &CustomDevice::kKind};

  explicit NotingDevice(Device name) : CustomDevice(kKind, name) { EXPECT_TRUE(Succeeds(AddDevice(*this))); }

  absl::Status Execute(const AbstractOperation& op, absl::Span<Tensor> outputs) override {
    notes += std::string(op.def().name) + ToString(op.attrs());
    std::vector<Tensor> inputs;
    for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(Below(op.input(i)));
    absl::Status status = Forward(op, "cpu", inputs, outputs);
    for (Tensor& output : outputs) {
      if (status.ok() && !forgets_to_wrap) output = MakeTensor<NotedHandle>(device(), output);
    }
    return status;
  }

  absl::StatusOr<Tensor> CopyIn(const Tensor& x) override {
    if (x.dtype() == DType::kU8) return absl::InvalidArgumentError("takes no bytes");
    return MakeTensor<NotedHandle>(device(), ToDevice(x, "cpu"));
  }
  absl::StatusOr<Tensor> CopyOut(const Tensor& x, Device destination) override {
    return ToDevice(Below(x), destination);
  }

  std::string notes;
  bool forgets_to_wrap = false;

 private:
  static Tensor Below(const Tensor& x) { return x.device() ? cast<NotedHandle>(x.handle())->below : x; }
};

TEST(CustomDeviceTest, TakesAnOpIfAnyInputIsThereWithItsAttributes) {
  NotingDevice device("noting");
  const Tensor y = Sum(F64({1, 2, 3, 4}, {2, 2}) * ToDevice(F64({10}), "noting"), 1, {.keep_dims = true});
  EXPECT_EQ(device.notes, "Mul{}Sum{axes=[1], keep_dims=true}");
  EXPECT_EQ(y.device(), "noting:0");
  EXPECT_TRUE(Holds(y, {2, 1}, {30, 70}));
  EXPECT_TRUE(FailsWith(MatMul(y, y), "MatMul: cannot multiply f64[2,1] by f64[2,1]"));
}

TEST(CustomDeviceTest, NamesBothWhenTwoMeetInOneOp) {
  NotingDevice first("noting:0");
  NotingDevice second("noting:1");
  const Tensor x = ToDevice(F64({1}), "noting:0");
  const Tensor y = ToDevice(x, "noting:1");
  EXPECT_TRUE(Holds(y + 1, {1}, {2}));
  const PlacementPolicyScope copying(PlacementPolicy::kCopy);
  EXPECT_TRUE(FailsWith(x + y, "Add: got inputs on two custom devices, noting:0 and noting:1"));
}

TEST(CustomDeviceTest, WorksUnderEveryTransform) {
  NotingDevice device("noting");
  const Tensor w = ToDevice(F64({1, 2}), "noting");
  const auto f = [&](const Tensor& x) { return Sum(w * x * x); };
  const Tensor gradient = Grad(f)(F64({3, 4}));
  EXPECT_EQ(gradient.device(), "cpu");
  EXPECT_TRUE(Holds(gradient, {2}, {6, 16}));
  EXPECT_TRUE(Holds(Compile(Grad(f))(F64({3, 4})), {2}, {6, 16}));
  EXPECT_TRUE(Holds(Vmap(f)(F64({3, 4, 1, 0}, {2, 2})), {2}, {41, 1}));
  EXPECT_TRUE(Holds(Jvp(f, F64({3, 4}), F64({0, 1})).tangent, {}, {16}));
}

TEST(CustomDeviceTest, HoldsVariablesAndGenerators) {
  NotingDevice device("noting");
  const auto train = [](Device where) {
    const DeviceScope scope(where);
    Generator rng(1);
    const nn::Linear layer(3, 2, rng);
    nn::Adam adam(nn::Parameters(layer));
    for (int i = 0; i < 2; ++i)
      EXPECT_TRUE(adam.Minimize([&] { return Sum(Square(layer(RandomNormal({4, 3}, rng)))); }).ok());
    EXPECT_EQ(layer.weight.Read().device(), where);
    return layer.weight.Read();
  };
  EXPECT_TRUE(Matches(train("noting"), train("cpu"), 1e-6));
}

TEST(CustomDeviceTest, ReportsItsOwnRefusalsAndMistakes) {
  NotingDevice device("noting");
  EXPECT_TRUE(FailsWith(ToDevice(Zeros(1, DType::kU8), "noting"), "ToDevice: takes no bytes"));
  const Tensor x = ToDevice(F64({1}), "noting");
  EXPECT_TRUE(FailsWith(Unpack(x)[0], "which has no components"));
  EXPECT_TRUE(FailsWith(Pack({x}, "noting"), "is no device with components"));
  device.forgets_to_wrap = true;
  EXPECT_TRUE(FailsWith(Exp(x), "Exp: noting:0 gave a result that is not on noting:0"));
}

TEST(CustomDeviceTest, IsKnownUntilItIsDestroyed) {
  Tensor x;
  {
    NotingDevice device("noting");
    EXPECT_EQ(std::ranges::count(ListDevices(), Device("noting")), 1);
    EXPECT_TRUE(FailsWith(ParallelDevice::Create("noting", {"cpu"}).status(), "there is a device noting:0 already"));
    x = ToDevice(F64({1}), "noting");
  }
  EXPECT_EQ(std::ranges::count(ListDevices(), Device("noting")), 0);
  EXPECT_TRUE(Holds(x, {1}, {1}));
  EXPECT_TRUE(FailsWith(Exp(x), "there is no device \"noting:0\""));
}

}  // namespace
}  // namespace spool
