// One GRU layer over a whole sequence, as one op. nn::Gru is its public face.
#include <spool/abstract/op_call.h>
#include <spool/ops/activation.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/network/recurrence.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

namespace spool {
namespace {

using internal::InTime;
using internal::InTurn;
using internal::TensorList;
using internal::Widen;

absl::Status GruShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const internal::RecurrentShapes s(op, 3);
  outputs[0] = {op.input(0).dtype(), s.states};
  outputs[1] = {op.input(0).dtype(), s.gate_sums};
  return s.Check(op, {s.gate_sums, s.weight, s.weight[0], s.state});
}

absl::Status GruGradShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const internal::RecurrentShapes s(op, 3);
  outputs[0] = outputs[1] = op.input(0).spec();
  outputs[2] = {op.input(0).dtype(), s.state};
  return s.Check(op, {s.gate_sums, s.weight, s.gate_sums, s.states, s.states, s.gate_sums});
}

// The arguments of the three activations, from what the input and the hidden state add to them.
struct GruGates {
  GruGates(const Tensor& from_input, const Tensor& from_hidden) {
    const int64_t width = from_input.dim(1) / 3;
    Tensor a[3];
    Tensor b[3];
    Split(from_input, {width, width, width}, 1, a);
    Split(from_hidden, {width, width, width}, 1, b);
    reset = a[0] + b[0];
    update = a[1] + b[1];
    recalled = b[2];
    candidate = a[2] + Sigmoid(reset) * recalled;
  }

  Tensor reset;
  Tensor update;
  // The part of the candidate that the reset gate scales.
  Tensor recalled;
  Tensor candidate;
};

void DecomposeGru(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor weight = Widen(op.input(1));
  const Tensor bias = Widen(op.input(2));
  Tensor hidden = Widen(op.input(3));
  TensorList hiddens;
  TensorList sums;
  for (const Tensor& from_input : InTurn(op, 0)) {
    const GruGates at(from_input, sums.emplace_back(Linear(hidden, weight, bias)));
    const Tensor candidate = Tanh(at.candidate);
    hidden = candidate + Sigmoid(at.update) * (hidden - candidate);
    hiddens.push_back(hidden);
  }
  outputs[0] = InTime(op, hiddens);
  outputs[1] = InTime(op, sums);
}

void DecomposeGruGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const auto along = [](const Tensor& g, const Tensor& factor, const OpDef& slope, const Tensor& at) {
    return ChainProduct(ChainProduct(g, factor), OpCall(slope, at).Run());
  };
  const Tensor weight = Widen(op.input(1));
  const TensorList before = InTurn(op, 3);
  const TensorList of_hiddens = InTurn(op, 4);
  const TensorList of_sums = op.num_inputs() == 6 ? InTurn(op, 5) : TensorList();
  TensorList from_input = InTurn(op, 0);
  TensorList from_hidden = InTurn(op, 2);
  Tensor of_hidden = ZerosLike(before[0]);
  for (size_t t = before.size(); t-- > 0;) {
    const GruGates at(from_input[t], from_hidden[t]);
    of_hidden += of_hiddens[t];
    const Tensor of_candidate = along(of_hidden, Sigmoid(-at.update), ops::kTanhSlope, at.candidate);
    const Tensor of_update = along(of_hidden, before[t] - Tanh(at.candidate), ops::kSigmoidSlope, at.update);
    const Tensor of_reset = along(of_candidate, at.recalled, ops::kSigmoidSlope, at.reset);
    from_input[t] = Concat({of_reset, of_update, of_candidate}, 1);
    from_hidden[t] = Concat({of_reset, of_update, ChainProduct(of_candidate, Sigmoid(at.reset))}, 1);
    if (!of_sums.empty()) from_hidden[t] += of_sums[t];
    of_hidden = ChainProduct(of_hidden, Sigmoid(at.update)) + MatMul(from_hidden[t], weight);
  }
  outputs[0] = InTime(op, from_input);
  outputs[1] = InTime(op, from_hidden);
  outputs[2] = Cast(of_hidden, op.input(0).dtype());
}

}  // namespace

// (what the inputs add to the three gates [time, batch, 3 units], the weight [3 units, units], its bias, the first
// hidden state [batch, units]) -> (the hidden states, what the state before each added to the gates), at each time.
constinit const OpDef ops::kGru{.name = "Gru",
                                .id = kGruId,
                                .op_class = OpClass::kFused,
                                .inputs = 4,
                                .outputs = 2,
                                .attrs = {&attr::kReverse},
                                .shape_rule = GruShape,
                                .decomposition = DecomposeGru,
                                .precision = Precision::kDecomposed};

// (what the inputs add, the weight, what the states added, the state before each time, then the cotangents of Gru's
// results, of which the last may be left out) -> those of (what the inputs add, what the states added, the first
// state).
constinit const OpDef ops::kGruGrad{.name = "GruGrad",
                                    .id = kGruGradId,
                                    .op_class = OpClass::kFused,
                                    .inputs = {5, 6},
                                    .outputs = 3,
                                    .attrs = {&attr::kReverse},
                                    .shape_rule = GruGradShape,
                                    .decomposition = DecomposeGruGrad,
                                    .precision = Precision::kDecomposed};

}  // namespace spool
