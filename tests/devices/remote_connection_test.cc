// Connecting to servers, and what a server does with messages that no client would send.
#include <spool/devices/ranks/connection.h>
#include <spool/devices/remote/protocol.h>

#include "tests/devices/ranks.h"

namespace spool {
namespace {

TEST(RemoteConnectionTest, RefusesTheWrongRankAndNamesOneThatDoesNotServe) {
  const std::vector<Communicator> ranks = ConnectThreads(2, {.timeout = std::chrono::milliseconds(50)});
  EXPECT_TRUE(FailsWith(ServeDevices(ranks[0]), "ServeDevices: rank 0 is the client"));
  EXPECT_TRUE(FailsWith(ConnectDevices(ranks[1]).status(), "only rank 0 can be the client"));
  EXPECT_TRUE(FailsWith(ConnectDevices(ranks[0]).status(), "rank 1 has not called ServeDevices"));
  EXPECT_TRUE(ConnectDevices({}).value().empty());
}

TEST(RemoteConnectionTest, FailsTheTensorsThatOutliveIt) {
  Tensor left_over;
  WithRemoteDevices([&](const std::vector<Device>& remote) { left_over = ToDevice(Sample(5000), remote[0]); });
  EXPECT_TRUE(FailsWith(left_over, "the communicator that it was connected through is gone"));
  EXPECT_EQ(std::ranges::count(ListDevices(), left_over.device()), 0);
  WithRemoteDevices([&](const auto&) { EXPECT_TRUE(FailsWith(left_over + 1, "is from an earlier connection")); });
}

TEST(RemoteConnectionTest, NamesTheDevicesOfTwoCommunicatorsApart) {
  WithRemoteDevices([](const std::vector<Device>& first) {
    WithRemoteDevices([&](const std::vector<Device>& second) {
      EXPECT_EQ(second[0], "rank1.2/cpu:0");
      EXPECT_TRUE(Holds(ToDevice(ToDevice(F64({1, 2}), first[0]) * 2, second[0]), {2}, {2, 4}));
    });
  });
}

TEST(RemoteConnectionTest, ReachesEachDeviceOfAServer) {
  ASSERT_TRUE(Succeeds(EnableCpus(2).status()));
  WithRemoteDevices([](const auto&) {
    const Tensor x = ToDevice(ToDevice(F64({1, 2}), "rank1/cpu:0"), "rank1/cpu:1");
    EXPECT_TRUE(Holds(Compile(Square)(x) + x, {2}, {2, 6}));
  });
}

TEST(RemoteConnectionTest, EndsAServerThatGetsAnUnsoundMessage) {
  namespace protocol = internal::remote;
  const auto batch = [](const auto&... parts) {
    internal::Encoder out;
    (out.Put(parts), ...);
    return out.bytes();
  };
  const int64_t zero = 0;
  const int64_t one = 1;
  const std::pair<std::string, const char*> cases[] = {
      {batch(int64_t{99}), "a command, 99, is out of range"},
      {batch(protocol::kFree, int64_t{5000}), "a device, 5000, is out of range"},
      {batch(protocol::kFree, zero, one, int64_t{3}), "there is no tensor or function 3"},
      {batch(protocol::kUpload, zero, TensorSpec{DType::kF32, {1 << 30}}), "it ends too soon"},
      {batch(protocol::kUpload, zero, TensorSpec{DType::kF32, {-1}}), "negative"},
      {batch(protocol::kUpload, zero, TensorSpec{DType::kBool, {}}, one), "a bool is neither 0 nor 1"},
      {batch(protocol::kOp, zero, "Nothing"), "there is no op named \"Nothing\""},
      {batch(protocol::kOp, zero, "ReadVariable"), "cannot be sent as an op"},
      {batch(protocol::kOp, zero, "Exp", Origin(), one, int64_t{8}), "there is no tensor 4"},
      {batch(protocol::kOp, zero, "Cast", Origin(), zero, one, "dtype", zero, one), "an attribute does not fit Cast"},
      {batch(protocol::kCall, zero, zero), "there is no function 0"}};
  for (const auto& [message, reason] : cases) {
    const std::vector<Communicator> ranks = ConnectThreads(2);
    cast<internal::Connection>(ranks[0].ranks().get())->transport().Send(1, message);
    EXPECT_TRUE(FailsWith(ServeDevices(ranks[1]), reason));
  }
}

}  // namespace
}  // namespace spool
