// RNN, GRU and LSTM.
#include <spool/abstract/op_call.h>
#include <spool/base/quoting.h>
#include <spool/graph/control_flow.h>
#include <spool/onnx/import/operators.h>
#include <spool/ops/activation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/network/recurrence.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

namespace spool::internal::onnx {
namespace {

// One direction of a layer.
class Direction {
 public:
  Direction(const Call& c, int64_t which, const std::vector<std::string>& defaults)
      : c_(c), weight_(Checked(Select(c.x(2, 3, 3), 0, which))), units_(weight_.dim(1)), which_(which) {
    const std::vector<std::string> all = c.List<std::string>("activations");
    const auto first = static_cast<size_t>(which) * defaults.size();
    if (!all.empty() && all.size() < first + defaults.size()) Refuse("has too few activations");
    for (size_t i = 0; i < defaults.size(); ++i) activations_.push_back(all.empty() ? defaults[i] : all[first + i]);
    usual_ = activations_ == defaults && !c.Has("clip") && !c.Flag("input_forget") && !c.Has(7);
    const Tensor biases = c.Has(3) ? Select(c.x(3), 0, which) : Zeros(2 * weight_.dim(0), weight_.dtype());
    input_bias_ = Slice(biases, 0, 0, weight_.dim(0));
    hidden_bias_ = Slice(biases, 0, weight_.dim(0), INT64_MAX);
    input_weight_ = Select(c.x(1), 0, which);
    for (const std::string& name : activations_) Activate(name, Scalar(0.0F));
  }

  // These give each part of the state at each time.

  TensorList Rnn(const Tensor& x, absl::Span<const Tensor> initial, bool reverse) const {
    return Steps(
        Linear(x, input_weight_, input_bias_ + hidden_bias_), initial, reverse,
        [&](const Tensor& sums, absl::Span<Tensor> state) { state[0] = Gate(0, sums + Linear(state[0], weight_)); });
  }

  // ONNX has the gates in the order update, reset, candidate.
  TensorList Gru(const Tensor& x, absl::Span<const Tensor> initial, bool reverse) const {
    const bool resets_last = c_.Flag("linear_before_reset");
    if (usual_ && resets_last) {
      const auto ours = [&](const Tensor& gates) { return Reordered(gates, {1, 0, 2}); };
      TensorList results(2);
      OpCall(ops::kGru, Linear(x, ours(input_weight_), ours(input_bias_)), ours(weight_), ours(hidden_bias_),
             initial[0])
          .Set(attr::kReverse, reverse)
          .Run(absl::MakeSpan(results));
      return {results[0]};
    }
    return Steps(Linear(x, input_weight_, input_bias_), initial, reverse,
                 [&](const Tensor& sums, absl::Span<Tensor> state) {
                   const auto recalled = [&](int gate, const Tensor& hidden) {
                     return Linear(hidden, Part(weight_, gate, 0), Part(hidden_bias_, gate, 0));
                   };
                   const Tensor update = Gate(0, Part(sums, 0) + recalled(0, state[0]));
                   const Tensor reset = Gate(0, Part(sums, 1) + recalled(1, state[0]));
                   const Tensor kept = resets_last ? reset * recalled(2, state[0]) : recalled(2, reset * state[0]);
                   state[0] = (1 - update) * Gate(1, Part(sums, 2) + kept) + update * state[0];
                 });
  }

  // ONNX has the gates in the order input, output, forget, candidate.
  TensorList Lstm(const Tensor& x, absl::Span<const Tensor> initial, bool reverse) const {
    const Tensor bias = input_bias_ + hidden_bias_;
    if (usual_) {
      const auto ours = [&](const Tensor& gates) { return Reordered(gates, {0, 2, 3, 1}); };
      TensorList results(3);
      OpCall(ops::kLstm, Linear(x, ours(input_weight_), ours(bias)), ours(weight_), initial[0], initial[1])
          .Set(attr::kReverse, reverse)
          .Run(absl::MakeSpan(results));
      return {results[0], results[1]};
    }
    const Tensor peepholes = c_.Has(7) ? Select(c_.x(7), 0, which_) : Zeros(3 * units_, x.dtype());
    const bool coupled = c_.Flag("input_forget");
    return Steps(Linear(x, input_weight_, bias), initial, reverse, [&](const Tensor& given, absl::Span<Tensor> state) {
      const Tensor sums = given + Linear(state[0], weight_);
      const auto gate = [&](int i) { return Gate(0, Part(sums, i) + Part(peepholes, i) * state[1]); };
      const Tensor admit = gate(0);
      state[1] = (coupled ? 1 - admit : gate(2)) * state[1] + admit * Gate(1, Part(sums, 3));
      state[0] = gate(1) * Activate(activations_[2], state[1]);
    });
  }

 private:
  static Tensor Activate(const std::string& name, const Tensor& x) {
    if (name != "Sigmoid" && name != "Tanh" && name != "Relu") Refuse("Spool lacks its activation ", Quoted(name));
    return (name == "Sigmoid" ? Sigmoid : name == "Tanh" ? Tanh : Relu)(x);
  }
  Tensor Gate(int activation, const Tensor& sums) const {
    return Activate(activations_[activation], clip_ < HUGE_VAL ? Clip(sums, -clip_, clip_) : sums);
  }

  Tensor Part(const Tensor& gates, int64_t gate, int64_t axis = -1) const {
    return Slice(gates, axis, gate * units_, (gate + 1) * units_);
  }
  Tensor Reordered(const Tensor& gates, const Dims& order) const {
    TensorList parts;
    for (const int64_t gate : order) parts.push_back(Part(gates, gate, 0));
    return Concat(parts);
  }

  static TensorList Steps(const Tensor& sums, absl::Span<const Tensor> initial, bool reverse,
                          absl::FunctionRef<void(const Tensor& sums, absl::Span<Tensor> state)> advance) {
    const auto step = [&](absl::Span<Tensor> given) {
      const absl::Span<Tensor> state = given.first(initial.size());
      advance(given.back(), state);
      TensorList twice(state.begin(), state.end());
      twice.insert(twice.end(), state.begin(), state.end());
      return twice;
    };
    const TensorList all = FlatScan(step, initial, {sums}, reverse);
    return {all.begin() + std::ssize(initial), all.end()};
  }

  const Call& c_;
  Tensor weight_;
  int64_t units_;
  int64_t which_;
  double clip_ = c_.Float("clip", HUGE_VAL);
  Tensor input_weight_;
  Tensor input_bias_;
  Tensor hidden_bias_;
  std::vector<std::string> activations_;
  // Whether Spool's own op has its equations.
  bool usual_;
};

Values Recur(const Call& c, decltype(&Direction::Rnn) cell, int parts, const std::vector<std::string>& activations) {
  const int64_t batch_axis = c.Flag("layout") ? 0 : 1;
  const Tensor x = Transpose(c.x(0, 3, 3), 1, batch_axis);
  const int way = c.Word("direction", {"forward", "reverse", "bidirectional"});
  TensorList outputs;
  PooledVector<TensorList> last(parts);
  for (int which = 0; which < (way == 2 ? 2 : 1); ++which) {
    const Direction direction(c, which, activations);
    TensorList state;
    for (int i = 5; i < 5 + parts; ++i)
      state.push_back(c.Has(i) ? Select(c.x(i), 1 - batch_axis, which) : Zeros({x.dim(1), c.x(2).dim(2)}, x.dtype()));
    const auto sweep = [&](const Tensor& sequence, absl::Span<const Tensor> initial, bool reverse) {
      return (direction.*cell)(sequence, initial, reverse);
    };
    outputs.push_back(SweepSequences(sweep, x, c.Optional(4), way == 1 || which == 1, absl::MakeSpan(state)));
    for (int i = 0; i < parts; ++i) last[i].push_back(state[i]);
  }
  Values results = batch_axis == 0 ? Transpose(Stack(outputs, 2), 0, 1) : Stack(outputs, 1);
  for (const TensorList& part : last) results.push_back(Stack(part, 1 - batch_axis));
  return results;
}

// clang-format off
constexpr Operator kRecurrentOperators[] = {
    {"RNN",  SPOOL_RUN(Recur(c, &Direction::Rnn, 1, {"Tanh"})), "activations clip direction hidden_size layout", 0, 7},
    {"GRU",  SPOOL_RUN(Recur(c, &Direction::Gru, 1, {"Sigmoid", "Tanh"})),
             "activations clip direction hidden_size layout linear_before_reset", 0, 7},
    {"LSTM", SPOOL_RUN(Recur(c, &Direction::Lstm, 2, {"Sigmoid", "Tanh", "Tanh"})),
             "activations clip direction hidden_size input_forget layout", 0, 7},
};
// clang-format on

}  // namespace

absl::Span<const Operator> RecurrentOperators() { return kRecurrentOperators; }

}  // namespace spool::internal::onnx
