// Times an ONNX model on the inputs of a file: eagerly, compiled, and as a compiled step of Adam.
//
// Usage: spool_onnx MODEL INPUTS.npz
#include <spool/spool.h>

#include <chrono>
#include <cmath>
#include <iostream>

namespace {

using spool::Tensor;
using spool::TensorMap;

// Gives false if `run` fails.
bool Report(const char* name, int rounds, const std::function<Tensor()>& run) {
  double least = INFINITY;
  for (int round = 0; round < rounds; ++round) {
    const auto begun = std::chrono::steady_clock::now();
    const absl::Status status = run().status();
    least =
        std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begun).count());
    if (status.ok()) continue;
    std::cerr << status.message() << '\n';
    return false;
  }
  std::cout << name << '\t' << least << " ms\n";
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: spool_onnx MODEL INPUTS.npz\n";
    return 2;
  }
  const absl::StatusOr<spool::OnnxModel> model = spool::LoadOnnx(argv[1]);
  const absl::StatusOr<TensorMap> inputs = spool::LoadTensors(argv[2]);
  if (!model.ok() || !inputs.ok()) {
    std::cerr << (model.ok() ? inputs.status() : model.status()).message() << '\n';
    return 1;
  }
  const auto first = [&](const TensorMap& given) { return (*model)(given).at(model->outputs()[0].name); };
  const auto compiled = spool::Compile(first);
  spool::nn::Adam adam(spool::nn::Parameters(*model), {.learning_rate = 1e-4});
  const auto step =
      spool::Compile([&](const TensorMap& given) { return adam.Minimize([&] { return Mean(Square(first(given))); }); });
  if (!Report("eager", 20, [&] { return first(*inputs); }) ||
      !Report("compiled", 20, [&] { return compiled(*inputs); }))
    return 1;
  std::cout << "compiled against eager\t" << Max(Abs(compiled(*inputs) - first(*inputs))) << '\n';
  const Tensor before = step(*inputs);
  if (!Report("training", 4, [&] { return step(*inputs); })) return 1;
  std::cout << "loss\t" << before << " to " << step(*inputs) << '\n';
}
