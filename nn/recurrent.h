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
  // How many are stacked.
  int64_t layers = 1;
  // Whether there are biases.
  bool bias = true;
  // Sequences are [batch, time, features]. States are as they were.
  bool batch_first = false;
  // Applied between the layers.
  double dropout = 0;
  // Also reads each sequence from its end. The output then has twice the features.
  bool bidirectional = false;
  // The dtype of the parameters.
  DType dtype = DType::kF32;
};

}  // namespace nn

namespace internal {

class Recurrent {
 public:
  void Visit(nn::Visitor& visit);

  // One layer in one direction. Each map gives all the gates, one after another.
  struct Cell {
    nn::Linear from_input;   // PyTorch's weight_ih and bias_ih.
    nn::Linear from_hidden;  // PyTorch's weight_hh and bias_hh.
  };
  // The cells by layer, with the reverse one after the forward one.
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

// What an LSTM carries from one time to the next.
struct LstmState {
  // Each is [layers * directions, batch, hidden].
  Tensor hidden;
  Tensor cell;

  auto Fields() { return std::tie(hidden, cell); }
};

// What a recurrent layer gives.
template <class State>
struct RecurrentResult {
  // The last layer's hidden state at every time.
  Tensor output;
  // The state after the last time.
  State state;

  auto Fields() { return std::tie(output, state); }
};

// A long short-term memory (Hochreiter and Schmidhuber, 1997).
struct Lstm : internal::Recurrent {
  // `in` and `hidden` count features.
  Lstm(int64_t in, int64_t hidden, Generator& generator, const RecurrentOptions& options = {})
      : Recurrent("nn::Lstm", 4, in, hidden, generator, options) {}

  // Runs over the sequences `x`. An undefined state starts as zeros.
  RecurrentResult<LstmState> operator()(const Tensor& x, const LstmState& initial = {},
                                        const Tensor& lengths = {}) const;
};

// A gated recurrent unit (Cho and others, 2014).
struct Gru : internal::Recurrent {
  // `in` and `hidden` count features.
  Gru(int64_t in, int64_t hidden, Generator& generator, const RecurrentOptions& options = {})
      : Recurrent("nn::Gru", 3, in, hidden, generator, options) {}

  // Runs over the sequences `x`. An undefined state starts as zeros.
  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& initial = {}, const Tensor& lengths = {}) const;
};

}  // namespace nn
}  // namespace spool
