// Trains a classifier on Fashion-MNIST: 28 by 28 pictures of clothes, in ten classes. Under mpirun, the processes share
// each batch.
#include <spool/spool.h>
#ifdef SPOOL_HAS_MPI
#include <spool/devices/mpi.h>
#endif

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <string>

#include "command_line.h"
#include "progress.h"

ABSL_FLAG(std::string, model, "mlp", "mlp or cnn");
ABSL_FLAG(int, epochs, 5, "passes over the training set");
ABSL_FLAG(std::string, data, "/usr/share/datasets/fashion-mnist", "the folder of the four IDX files, gzipped or not");
ABSL_FLAG(std::string, checkpoint, "", "a file to resume from, and to save to after each epoch and on Ctrl-C");
ABSL_FLAG(uint64_t, seed, 0, "seeds the weights and the order of the examples");
ABSL_FLAG(int, timeout, 60, "under mpirun, the seconds to wait for another process");

namespace {

namespace nn = spool::nn;
using spool::Communicator;
using spool::DType;
using spool::Tensor;

constexpr int64_t kSide = 28;
constexpr int64_t kClasses = 10;
constexpr double kLearningRate = 2e-3;

struct Examples {
  Tensor images;  // u8 [examples, 28, 28]
  Tensor labels;  // [examples]
};

absl::StatusOr<Tensor> LoadEitherForm(const std::string& path) {
  std::error_code unknown;
  return spool::LoadIdx(std::filesystem::exists(path, unknown) ? path : path + ".gz");
}

absl::StatusOr<Examples> Load(const std::string& split) {
  const std::string prefix = (std::filesystem::path(absl::GetFlag(FLAGS_data)) / split).string();
  const absl::StatusOr<Tensor> images = LoadEitherForm(prefix + "-images-idx3-ubyte");
  if (absl::IsNotFound(images.status())) {
    return absl::NotFoundError(absl::StrFormat("%s\nName the data's folder with --data, or let scripts/run fetch it.",
                                               images.status().message()));
  }
  RETURN_IF_ERROR(images.status());
  const absl::StatusOr<Tensor> labels = LoadEitherForm(prefix + "-labels-idx1-ubyte");
  RETURN_IF_ERROR(labels.status());

  const int64_t count = images->dim(0);
  if (count == 0 || images->spec() != spool::TensorSpec{DType::kU8, {count, kSide, kSide}} ||
      labels->spec() != spool::TensorSpec{DType::kU8, count}) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s-*: expected images u8[n,28,28] and labels u8[n], with n > 0, but found %s and %s", prefix,
                        ToString(images->spec()), ToString(labels->spec())));
  }
  if (const int64_t highest = Max(*labels).Item<int64_t>().value_or(0); highest >= kClasses) {
    return absl::InvalidArgumentError(absl::StrFormat("%s-labels: %d is not a class from 0 to 9", prefix, highest));
  }
  return Examples{*images, *labels};
}

Tensor Pixels(const Tensor& images) { return Unsqueeze(images, 1) / 255; }

nn::Sequential Mlp(spool::Generator& rng) {
  return {Pixels,
          nn::Flatten(),
          nn::Linear(kSide * kSide, 256, rng),
          spool::Relu,
          nn::Linear(256, 128, rng),
          spool::Relu,
          nn::Linear(128, kClasses, rng)};
}

nn::Sequential Cnn(spool::Generator& rng) {
  const nn::MaxPool halve({.kernel_size = 2});
  // clang-format off
  return {Pixels,
          nn::Conv2d(1, 32, 3, rng, {.padding = 1}), spool::Relu, halve,
          nn::Conv2d(32, 64, 3, rng, {.padding = 1}), spool::Relu, halve,
          nn::Flatten(), nn::Linear(64 * (kSide / 4) * (kSide / 4), 128, rng), spool::Relu,
          nn::Linear(128, kClasses, rng)};
  // clang-format on
}

Tensor CountCorrect(const Tensor& logits, const Tensor& labels) { return Sum(ArgMax(logits, 1) == labels); }

volatile std::sig_atomic_t interrupted = 0;

// A second signal ends the program at once.
void StopAfterThisStep(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

// Until the epoch ends. It is cancelled if the user interrupts any rank.
template <class Step>
absl::Status TrainEpoch(const Step& step, nn::BatchStream<2>& stream, int64_t batch_size, const Communicator& world) {
  const auto start = std::chrono::steady_clock::now();
  const int64_t epoch = stream.epoch();
  const std::string label = absl::StrFormat("epoch %d/%d", epoch + 1, absl::GetFlag(FLAGS_epochs));
  double seen = 0;
  double total_loss = 0;
  double total_correct = 0;
  // mpirun looks like a terminal, wherever its own output goes.
  for (Progress progress(label, stream.batches_per_epoch(), world.size() == 1); stream.epoch() == epoch;) {
    const int64_t done = stream.example() / batch_size + 1;
    const auto [images, labels] = stream.Next();
    const auto [loss, correct] = step(images, labels);
    RETURN_IF_ERROR(loss.status());
    const auto count = static_cast<double>(labels.size());
    // With more ranks than examples, a share is empty, and its mean is NaN.
    const std::array own = {count, count > 0 ? loss.template Item<double>().value_or(0) * count : 0,
                            correct.template Item<double>().value_or(0), static_cast<double>(interrupted)};
    std::array<double, 4> all = {};
    RETURN_IF_ERROR(AllReduce(spool::Constant<double>(own), world).CopyTo(absl::MakeSpan(all)));
    if (all[3] > 0) return absl::CancelledError("stopped");
    seen += all[0];
    total_loss += all[1];
    total_correct += all[2];
    progress.Show(done, total_loss / seen);
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  absl::PrintF("%s  loss %.4f  accuracy %.4f  %.1f s\n", label, total_loss / seen, total_correct / seen, time.count());
  return absl::OkStatus();
}

absl::Status Train(const nn::Sequential& model, const Examples& train, int64_t batch_size, spool::Generator& rng,
                   const Communicator& world) {
  const int epochs = absl::GetFlag(FLAGS_epochs);
  nn::BatchStream stream({train.images, train.labels}, rng, {.size = batch_size, .ranks = world});
  nn::Adam adam(nn::Parameters(model), {.learning_rate = kLearningRate},
                {.ranks = world, .schedule = nn::LinearDecay(epochs * stream.batches_per_epoch())});
  const auto step = spool::Compile([&](const Tensor& images, const Tensor& labels) {
    return adam.Minimize([&] {
      const Tensor logits = model(images);
      return spool::WithAux{CrossEntropy(logits, labels), CountCorrect(logits, labels)};
    });
  });

  const std::string path = absl::GetFlag(FLAGS_checkpoint);
  const nn::RunState state = {{"model", model}, {"optimizer", adam}, {"generator", rng}, {"data", stream}};
  if (!path.empty()) {
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, StopAfterThisStep);
    const absl::Status loaded = LoadCheckpoint(state, path, world);
    // Saving at once shows that the file can be written.
    RETURN_IF_ERROR(absl::IsNotFound(loaded) ? SaveCheckpoint(state, path, world) : loaded);
    if (loaded.ok()) absl::PrintF("resuming after %d epochs and %d examples\n", stream.epoch(), stream.example());
  }
  while (stream.epoch() < epochs) {
    const absl::Status trained = TrainEpoch(step, stream, batch_size, world);
    if (!absl::IsCancelled(trained)) RETURN_IF_ERROR(trained);
    if (!path.empty()) RETURN_IF_ERROR(SaveCheckpoint(state, path, world));
    if (!trained.ok()) return absl::CancelledError("stopped, and saved to " + path + "; run the same command to go on");
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Accuracy(const nn::Sequential& model, const Examples& test) {
  Tensor correct = spool::Scalar(0.0);
  for (const auto& [images, labels] : nn::Batches({test.images, test.labels}, {.size = 250})) {
    correct += CountCorrect(model(images), labels);
  }
  return (correct / test.labels.size()).Item<double>();
}

absl::StatusOr<Communicator> Connect() {
  if (absl::GetFlag(FLAGS_timeout) < 1) return absl::InvalidArgumentError("--timeout must be positive");
#ifdef SPOOL_HAS_MPI
  return spool::ConnectMpi({.timeout = std::chrono::seconds(absl::GetFlag(FLAGS_timeout))});
#else
  return Communicator();
#endif
}

absl::Status Run() {
  const std::string name = absl::GetFlag(FLAGS_model);
  if (name != "mlp" && name != "cnn") return absl::InvalidArgumentError("--model must be mlp or cnn, not " + name);
  if (absl::GetFlag(FLAGS_epochs) < 0) return absl::InvalidArgumentError("--epochs must not be negative");
  const absl::StatusOr<Communicator> world = Connect();
  RETURN_IF_ERROR(world.status());
  // Rank 0 speaks for all.
  if (world->rank() > 0 && std::freopen("/dev/null", "w", stdout) == nullptr) return absl::UnknownError("no /dev/null");
  const absl::StatusOr<Examples> train = Load("train");
  RETURN_IF_ERROR(train.status());
  const absl::StatusOr<Examples> test = Load("t10k");
  RETURN_IF_ERROR(test.status());

  const spool::Device device = train->images.device();
  const spool::CpuContext& cpu = spool::DefaultCpu();
  absl::PrintF("training the %s on %d images (%s%s)\n", name, train->labels.size(),
               device == "cpu" ? absl::StrFormat("%s, threads: %d", std::string(cpu.instruction_set()), cpu.threads())
                               : std::string(device.name()),
               world->size() > 1 ? absl::StrFormat(", ranks: %d", world->size()) : "");
  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  const nn::Sequential model = name == "mlp" ? Mlp(rng) : Cnn(rng);
  RETURN_IF_ERROR(Train(model, *train, name == "mlp" ? 128 : 64, rng, *world));
  const absl::StatusOr<double> accuracy = Accuracy(model, *test);
  if (accuracy.ok()) absl::PrintF("test accuracy %.4f\n", *accuracy);
  return accuracy.status();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(argc, argv,
                    {"fashion_mnist",
                     "Trains a classifier on Fashion-MNIST and tests it.",
                     {"model", "epochs", "data", "checkpoint", "seed", "timeout"}},
                    Run);
}
