// A network that learns to tell two kinds of points apart, as functions that trainer.js calls.
#include <spool/spool.h>

#include <cmath>
#include <emscripten/emscripten.h>
#include <optional>
#include <string>
#include <vector>

namespace {

namespace nn = spool::nn;
using spool::Tensor;

struct Classifier {
  spool::Generator rng{0};
  nn::Sequential net = {nn::Linear(2, 32, rng), spool::Tanh, nn::Linear(32, 32, rng), spool::Tanh,
                        nn::Linear(32, 1, rng)};
  nn::AdamW adam{nn::Parameters(net), {.learning_rate = 1e-2}};
  // An x and a y for each point, from -1 to 1, and its kind, which is 0 or 1.
  std::vector<float> places;
  std::vector<float> kinds;
  std::vector<float> picture;
  std::string error;
};

std::optional<Classifier> classifier;

}  // namespace

extern "C" {

EMSCRIPTEN_KEEPALIVE void Reset() { classifier.emplace(); }

EMSCRIPTEN_KEEPALIVE void AddPoint(float x, float y, float kind) {
  classifier->places.insert(classifier->places.end(), {x, y});
  classifier->kinds.push_back(kind);
}

// Gives the loss of the last step, or NaN after an error.
EMSCRIPTEN_KEEPALIVE float Train(int steps) {
  const int64_t count = std::ssize(classifier->kinds);
  const Tensor places = spool::CopyOf(classifier->places, {count, 2});
  const Tensor kinds = spool::CopyOf(classifier->kinds, {count, 1});
  Tensor loss;
  for (int step = 0; step < steps; ++step)
    loss = classifier->adam.Minimize([&] { return BinaryCrossEntropyWithLogits(classifier->net(places), kinds); });
  classifier->error = loss.status().message();
  return loss.Item<float>().value_or(NAN);
}

// The chance of the second kind at the middle of each of `side` by `side` cells, row by row. Null after an error.
EMSCRIPTEN_KEEPALIVE const float* Predict(int side) {
  const Tensor line = spool::Linspace(-1 + 1.0 / side, 1 - 1.0 / side, side);
  const Tensor x = BroadcastTo(line, {side, side});
  const Tensor chances = Sigmoid(classifier->net(spool::Stack({x, Transpose(x)}, -1)));
  classifier->picture.resize(chances.size());
  const absl::Status copied = chances.CopyTo(absl::MakeSpan(classifier->picture));
  if (!copied.ok()) classifier->error = copied.message();
  return copied.ok() ? classifier->picture.data() : nullptr;
}

EMSCRIPTEN_KEEPALIVE const char* LastError() { return classifier->error.c_str(); }
}
