// Trains a classifier on Fashion-MNIST: 28 by 28 pictures of clothes, in ten classes.
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/reflection.h>
#include <absl/strings/str_format.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "open_device.h"
#include "progress.h"

ABSL_FLAG(std::string, model, "mlp", "mlp or cnn");
ABSL_FLAG(int, epochs, 5, "passes over the training set");
ABSL_FLAG(std::string, data, "/usr/share/datasets/fashion-mnist", "the folder of the four IDX files, gzipped or not");
ABSL_FLAG(std::string, device, "cpu", "cpu, cuda or cuda:N");
ABSL_FLAG(uint64_t, seed, 0, "seeds the weights and the order of the examples");

namespace {

namespace nn = spool::nn;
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
  if (!images.ok()) return images.status();
  const absl::StatusOr<Tensor> labels = LoadEitherForm(prefix + "-labels-idx1-ubyte");
  if (!labels.ok()) return labels.status();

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

absl::Status Train(const nn::Sequential& model, const Examples& train, int64_t batch_size, spool::Generator& rng) {
  nn::Adam adam(nn::Parameters(model));
  const auto step = spool::Compile([&](const Tensor& images, const Tensor& labels) {
    return adam.Minimize([&] {
      const Tensor logits = model(images);
      return spool::WithAux{CrossEntropy(logits, labels), CountCorrect(logits, labels)};
    });
  });

  const int epochs = absl::GetFlag(FLAGS_epochs);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    const std::string label = absl::StrFormat("epoch %d/%d", epoch + 1, epochs);
    const nn::Batches batches({train.images, train.labels}, {.size = batch_size, .shuffle = &rng});
    double seen = 0;
    double total_loss = 0;
    double total_correct = 0;
    {
      Progress progress(label, batches.size());
      for (int64_t i = 0; i < batches.size(); ++i) {
        // The learning rate falls in a straight line to zero.
        const double done = (epoch + static_cast<double>(i) / static_cast<double>(batches.size())) / epochs;
        if (absl::Status set = adam.SetLearningRate(kLearningRate * (1 - done)); !set.ok()) return set;
        const auto [images, labels] = batches[i];
        const auto [loss, correct] = step(images, labels);
        const absl::StatusOr<double> mean_loss = loss.Item<double>();
        if (!mean_loss.ok()) return mean_loss.status();
        seen += static_cast<double>(labels.size());
        total_loss += *mean_loss * static_cast<double>(labels.size());
        total_correct += correct.Item<double>().value_or(0);
        progress.Show(i + 1, total_loss / seen);
      }
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    absl::PrintF("%s  loss %.4f  accuracy %.4f  %.1f s\n", label, total_loss / seen, total_correct / seen,
                 time.count());
    std::fflush(stdout);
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

absl::Status Run() {
  const std::string name = absl::GetFlag(FLAGS_model);
  if (name != "mlp" && name != "cnn") return absl::InvalidArgumentError("--model must be mlp or cnn, not " + name);
  if (absl::GetFlag(FLAGS_epochs) < 0) return absl::InvalidArgumentError("--epochs must not be negative");
  const absl::StatusOr<spool::Device> device = OpenDevice(absl::GetFlag(FLAGS_device));
  if (!device.ok()) return device.status();
  const spool::DeviceScope scope(*device);
  const absl::StatusOr<Examples> train = Load("train");
  if (!train.ok()) return train.status();
  const absl::StatusOr<Examples> test = Load("t10k");
  if (!test.ok()) return test.status();

  const spool::CpuContext& cpu = spool::DefaultCpu();
  absl::PrintF("training the %s on %d images (%s)\n", name, train->labels.size(),
               *device == "cpu" ? absl::StrFormat("%s, threads: %d", std::string(cpu.instruction_set()), cpu.threads())
                                : std::string(device->name()));
  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  const nn::Sequential model = name == "mlp" ? Mlp(rng) : Cnn(rng);
  if (absl::Status trained = Train(model, *train, name == "mlp" ? 128 : 64, rng); !trained.ok()) return trained;
  const absl::StatusOr<double> accuracy = Accuracy(model, *test);
  if (accuracy.ok()) absl::PrintF("test accuracy %.4f\n", *accuracy);
  return accuracy.status();
}

// Abseil's own --help lists its internal flags too, and exits with a failure.
void PrintHelp() {
  absl::PrintF("Usage: fashion_mnist [--FLAG=VALUE...]\nTrains a classifier on Fashion-MNIST and tests it.\n\n");
  for (const char* name : {"model", "epochs", "data", "device", "seed"}) {
    const absl::CommandLineFlag* flag = absl::FindCommandLineFlag(name);
    absl::PrintF("  --%-8s %s (default: %s)\n", name, flag->Help(), flag->DefaultValue());
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (const std::string_view argument : absl::MakeSpan(argv, argc)) {
    if (argument != "--help" && argument != "-h") continue;
    PrintHelp();
    return 0;
  }
  const std::vector<char*> unused = absl::ParseCommandLine(argc, argv);
  const absl::Status status =
      unused.size() > 1 ? absl::InvalidArgumentError(absl::StrFormat("unexpected argument %s; see --help", unused[1]))
                        : Run();
  if (status.ok()) return 0;
  absl::FPrintF(stderr, "fashion_mnist: %s\n", status.message());
  if (absl::IsNotFound(status)) {
    absl::FPrintF(stderr, "Name the data's folder with --data, or let scripts/run fetch it.\n");
  }
  return 1;
}
