// A server of remote devices, on a batch of commands.
#include <spool/devices/ranks/transport.h>
#include <spool/devices/remote/worker.h>

#include <deque>

#include "tests/fuzz/targets.h"

namespace spool {
namespace {

using internal::Message;

struct NoOtherServer : internal::remote::Worker::Network {
  virtual ~NoOtherServer() = default;

  int size() const override { return 2; }
  void Send(int, std::string bytes) override { sent.push_back({1, std::move(bytes)}); }
  void Drop(int) override {}
  absl::StatusOr<std::string> Await(int, int64_t) override { return absl::UnavailableError("there is no other"); }

  std::deque<Message> sent;
};

// A client's transport, which runs each batch at once, and keeps a copy.
class Recorder final : public internal::Transport {
 public:
  explicit Recorder(std::string& batches) : batches_(batches) {
    internal::Encoder offer;
    for (const int64_t part : {int64_t{internal::remote::kOffer}, internal::remote::kProtocolVersion, int64_t{1}})
      offer.Put(part);
    offer.Put("cpu:0");
    offer.Put(int64_t{0});
    server_.Send(0, offer.bytes());
  }

  void Send(int, std::string bytes) override {
    const std::lock_guard lock(mutex_);
    batches_ += bytes;
    Accepted(worker_.Run(bytes));
    internal::Encoder done;
    done.Put(internal::remote::kBatchDone);
    server_.Send(0, done.bytes());
  }
  std::optional<Message> Receive(bool) override {
    const std::lock_guard lock(mutex_);
    if (server_.sent.empty()) return std::nullopt;
    Message message = std::move(server_.sent.front());
    server_.sent.pop_front();
    return message;
  }

  absl::Status Start(const internal::Exchange&) override { return absl::UnimplementedError("no collectives"); }
  absl::StatusOr<bool> Poll() override { return true; }
  int rank() const override { return 0; }
  int size() const override { return 2; }
  void Ping(int) override {}
  std::vector<internal::Peer> peers() const override { return {{}, {}}; }
  void Abort(const std::string&) override {}
  std::string failure() const override { return ""; }

 private:
  std::string& batches_;
  std::mutex mutex_;
  NoOtherServer server_;
  internal::remote::Worker worker_{server_, {&DefaultCpu()}, {}};
};

}  // namespace

void FuzzCommands(std::string_view input) {
  // A loop need not end.
  if (input.find("While") != std::string_view::npos || input.find("Scan") != std::string_view::npos) return;
  NoOtherServer network;
  Accepted(internal::remote::Worker(network, {&DefaultCpu()}, {}).Run(input));
  // The commands may have changed it.
  DefaultCpu().SetMemoryLimit(kFuzzMemoryLimit);
}

std::vector<std::string> CommandSeeds() {
  const std::function<Tensor()> programs[] = {
      [] {
        return Sum(Tanh(Constant<float>({1, 2, 3, 4}, {2, 2}) * 2.5 + 1), 0);
      },
      [] {
        return Take(Sort(Arange(5)), Constant<int64_t>({1, 9}));
      },
      [] {
        Generator rng(0);
        const nn::Linear layer(2, 3, rng);
        nn::Adam adam(nn::Parameters(layer));
        const auto step = [&](const Tensor& x) {
          return adam.Minimize([&] { return Sum(Dropout(layer(x), 0.5, rng)); });
        };
        return Compile(step)(Ones({1, 2}));
      },
      [] {
        return Compile([y = Ones(2) * 3](const Tensor& x) { return Cond(Sum(x) > 0, Sin, Cos, x * y); })(Ones(2));
      }};
  std::vector<std::string> seeds;
  for (const auto& program : programs) {
    const Communicator world(std::make_unique<Recorder>(seeds.emplace_back()));
    const DeviceScope there(ConnectDevices(world).value().front());
    Accepted(program().status());
  }
  return seeds;
}

}  // namespace spool
