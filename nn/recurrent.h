// LSTM and GRU layers. A sequence is [time, batch, features], and a state is [layers * directions, batch, hidden].
//
// With integer `lengths` [batch], each sequence ends at its own: the rest is never read, its outputs are zeros, and the
// state is that at its end.
#pragma once

#include <spool/nn/layers.h>

#include <tuple>
#include <vector>

namespace spool {
namespace nn {

struct RecurrentOptions {
  int64_t layers = 1;
  bool bias = true;
  // Sequences are [batch, time, features]. States are as they were.
  bool batch_first = false;
  // Applied between the layers.
  double dropout = 0;
  // Also reads each sequence from its end. The output then has twice the features.
  bool bidirectional = false;
  DType dtype = DType::kF32;
};

}  // namespace nn

namespace internal {

class Recurrent {
 public:
  void Visit(nn::Visitor& visit);

  // One layer in one direction. Each map gives all the gates, one after another.
  struct Cell {
    nn::Linear from_input;
    nn::Linear from_hidden;
  };
  std::vector<Cell> cells;

 protected:
  // Takes one cell through `sequence` [time, batch, in], and gives each part of its state at each time.
  using CellSweep = TensorList (*)(const Cell& cell, const Tensor& sequence, absl::Span<const Tensor> initial,
                                   bool reverse);

  Recurrent(const char* name, int64_t gates, int64_t in, int64_t hidden, Generator& generator,
            const nn::RecurrentOptions& options);

  // Gives the last layer's outputs, and replaces `state` by the last one. A part that is undefined starts as zeros.
  Tensor Run(const Tensor& x, const Tensor& lengths, absl::Span<Tensor> state, CellSweep sweep) const;

 private:
  const char* name_;
  nn::RecurrentOptions options_;
  nn::Dropout dropout_;
};

}  // namespace internal

namespace nn {

struct LstmState {
  Tensor hidden;
  Tensor cell;

  auto Fields() { return std::tie(hidden, cell); }
};

template <class State>
struct RecurrentResult {
  // The last layer's hidden state at every time.
  Tensor output;
  State state;

  auto Fields() { return std::tie(output, state); }
};

struct Lstm : internal::Recurrent {
  Lstm(int64_t in, int64_t hidden, Generator& generator, const RecurrentOptions& options = {})
      : Recurrent("nn::Lstm", 4, in, hidden, generator, options) {}

  RecurrentResult<LstmState> operator()(const Tensor& x, const LstmState& initial = {},
                                        const Tensor& lengths = {}) const;
};

struct Gru : internal::Recurrent {
  Gru(int64_t in, int64_t hidden, Generator& generator, const RecurrentOptions& options = {})
      : Recurrent("nn::Gru", 3, in, hidden, generator, options) {}

  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& initial = {}, const Tensor& lengths = {}) const;
};

}  // namespace nn
}  // namespace spool
