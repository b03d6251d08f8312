// Trains a classifier whose halves live in two other processes:  mpirun -np 3 pipeline
//
// Rank 0 holds only handles. It queues the ops of several micro-batches without waiting, so one server works on a
// micro-batch while the other has the next. Activations and their gradients go straight from server to server.
#include <spool/devices/mpi.h>
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <numbers>

#include "command_line.h"

ABSL_FLAG(int, steps, 300, "steps of training");
ABSL_FLAG(int, micro_batches, 4, "the parts of each batch of 256 points");

namespace {

namespace nn = spool::nn;
using spool::Device;
using spool::Tensor;

constexpr int64_t kBatch = 256;
constexpr int64_t kArms = 3;
constexpr int64_t kWidth = 128;

struct Points {
  Tensor places;
  Tensor arms;
};

// Points on the arms of a spiral, on the device of the generator.
Points Spiral(int64_t count, spool::Generator& rng) {
  const Tensor arms = RandomInteger(count, 0, kArms, rng);
  const Tensor radius = 0.1 + 0.9 * RandomUniform(count, rng);
  const Tensor angle =
      2 * std::numbers::pi * (radius + Cast(arms, radius.dtype()) / kArms) + 0.15 * RandomNormal(count, rng);
  return {spool::Stack({radius * Cos(angle), radius * Sin(angle)}, 1), arms};
}

struct Halves {
  Tensor operator()(const Tensor& places) const { return back(ToDevice(front(places), back_device)); }

  void Visit(nn::Visitor& visit) {
    visit("front", front);
    visit("back", back);
  }

  nn::Sequential front;
  nn::Sequential back;
  Device back_device;
};

absl::Status Train(Device first, Device second) {
  const int64_t parts = absl::GetFlag(FLAGS_micro_batches);
  if (parts < 1 || kBatch % parts != 0) return absl::InvalidArgumentError("--micro_batches must divide 256");
  const spool::DeviceScope there(first);
  spool::Generator rng(0);
  const nn::Sequential back = {nn::Linear(kWidth, kWidth, rng), spool::Relu, nn::Linear(kWidth, kArms, rng)};
  const Halves net{{nn::Linear(2, kWidth, rng), spool::Relu, nn::Linear(kWidth, kWidth, rng), spool::Relu},
                   nn::Clone(back, {.device = second}),
                   second};
  nn::Adam adam(nn::Parameters(net), {.learning_rate = 3e-3});

  for (int step = 1; step <= absl::GetFlag(FLAGS_steps); ++step) {
    const Tensor loss = adam.Minimize([&] {
      std::vector<Tensor> losses;
      for (int64_t part = 0; part < parts; ++part) {
        const Points points = Spiral(kBatch / parts, rng);
        losses.push_back(CrossEntropy(net(points.places), ToDevice(points.arms, second)));
      }
      return Mean(spool::Stack(losses));
    });
    const absl::StatusOr<double> value = loss.Item<double>();
    RETURN_IF_ERROR(value.status());
    if (step % 50 == 0) absl::PrintF("step %d: loss %.4f\n", step, *value);
  }

  const Points unseen = Spiral(2000, rng);
  const Tensor right = ArgMax(net(unseen.places), 1) == ToDevice(unseen.arms, second);
  const absl::StatusOr<double> accuracy = Mean(Cast(right, spool::DType::kF32)).Item<double>();
  RETURN_IF_ERROR(accuracy.status());
  absl::PrintF("accuracy %.3f, with the halves on %s and %s\n", *accuracy, std::string(first.name()),
               std::string(second.name()));
  return absl::OkStatus();
}

absl::Status Run() {
  const absl::StatusOr<spool::Communicator> world = spool::ConnectMpi();
  RETURN_IF_ERROR(world.status());
  if (world->size() != 3) return absl::InvalidArgumentError("it needs three processes: mpirun -np 3 pipeline");
  if (world->rank() != 0) return ServeDevices(*world);
  RETURN_IF_ERROR(ConnectDevices(*world).status());
  // Every rank has opened the device that --device names.
  const std::string chosen(spool::CurrentContext().DefaultDevice().name());
  return Train("rank1/" + chosen, "rank2/" + chosen);
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(
      argc, argv, {"pipeline", "Trains a model whose halves live in two other processes.", {"steps", "micro_batches"}},
      Run);
}
