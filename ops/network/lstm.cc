// One LSTM layer over a whole sequence, as one op. nn::Lstm is its public face.
#include <spool/abstract/op_call.h>
#include <spool/abstract/operation.h>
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

absl::Status LstmShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const internal::RecurrentShapes s(op, 4);
  outputs[0] = outputs[1] = {op.input(0).dtype(), s.states};
  outputs[2] = {op.input(0).dtype(), s.gate_sums};
  return s.Check(op, {s.gate_sums, s.weight, s.state, s.state});
}

absl::Status LstmGradShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const internal::RecurrentShapes s(op, 4);
  outputs[0] = op.input(0).spec();
  outputs[1] = outputs[2] = {op.input(0).dtype(), s.state};
  return s.Check(op, {s.gate_sums, s.weight, s.state, s.states, s.states, s.states, s.gate_sums});
}

struct GateSums {
  explicit GateSums(const Tensor& sums) {
    const int64_t width = sums.dim(1) / 4;
    Tensor parts[4];
    Split(sums, {width, width, width, width}, 1, parts);
    admit = parts[0], keep = parts[1], candidate = parts[2], emit = parts[3];
  }

  Tensor admit;
  Tensor keep;
  Tensor candidate;
  Tensor emit;
};

void DecomposeLstm(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const Tensor weight = Widen(op.input(1));
  Tensor hidden = Widen(op.input(2));
  Tensor cell = Widen(op.input(3));
  TensorList sums = InTurn(op, 0);
  TensorList hiddens;
  TensorList cells;
  for (Tensor& sum : sums) {
    const GateSums of(sum += Linear(hidden, weight));
    cells.push_back(cell = Sigmoid(of.keep) * cell + Sigmoid(of.admit) * Tanh(of.candidate));
    hiddens.push_back(hidden = Sigmoid(of.emit) * Tanh(cell));
  }
  outputs[0] = InTime(op, hiddens);
  outputs[1] = InTime(op, cells);
  outputs[2] = InTime(op, sums);
}

void DecomposeLstmGrad(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  const auto along = [](const Tensor& g, const Tensor& factor, const OpDef& slope, const Tensor& at) {
    return ChainProduct(ChainProduct(g, factor), OpCall(slope, at).Run());
  };
  const Tensor weight = Widen(op.input(1));
  const TensorList cells = InTurn(op, 3);
  const TensorList of_hiddens = InTurn(op, 4);
  const TensorList of_cells = InTurn(op, 5);
  const TensorList of_sums = op.num_inputs() == 7 ? InTurn(op, 6) : TensorList();
  TensorList sums = InTurn(op, 0);
  Tensor of_hidden = ZerosLike(cells[0]);
  Tensor of_cell = of_hidden;
  for (size_t t = sums.size(); t-- > 0;) {
    const GateSums at(sums[t]);
    of_hidden += of_hiddens[t];
    of_cell += of_cells[t] + along(of_hidden, Sigmoid(at.emit), ops::kTanhSlope, cells[t]);
    sums[t] = Concat({along(of_cell, Tanh(at.candidate), ops::kSigmoidSlope, at.admit),
                      along(of_cell, t > 0 ? cells[t - 1] : Widen(op.input(2)), ops::kSigmoidSlope, at.keep),
                      along(of_cell, Sigmoid(at.admit), ops::kTanhSlope, at.candidate),
                      along(of_hidden, Tanh(cells[t]), ops::kSigmoidSlope, at.emit)},
                     1);
    if (!of_sums.empty()) sums[t] += of_sums[t];
    of_cell = ChainProduct(of_cell, Sigmoid(at.keep));
    of_hidden = MatMul(sums[t], weight);
  }
  outputs[0] = InTime(op, sums);
  outputs[1] = Cast(of_hidden, op.input(0).dtype());
  outputs[2] = Cast(of_cell, op.input(0).dtype());
}

}  // namespace

// (what the inputs add to the four gates [time, batch, 4 units], the weight [4 units, units], the first hidden state
// and cell [batch, units]) -> (the hidden states, the cells, the gates' whole sums), at each time.
constinit const OpDef ops::kLstm{.name = "Lstm",
                                 .id = kLstmId,
                                 .op_class = OpClass::kFused,
                                 .inputs = 4,
                                 .outputs = 3,
                                 .attrs = {&attr::kReverse},
                                 .shape_rule = LstmShape,
                                 .decomposition = DecomposeLstm,
                                 .precision = Precision::kDecomposed};

// (the gates' sums, the weight, the first cell, the cells, then the cotangents of Lstm's results, of which the last may
// be left out) -> those of (the gates' sums, the first hidden state, the first cell).
constinit const OpDef ops::kLstmGrad{.name = "LstmGrad",
                                     .id = kLstmGradId,
                                     .op_class = OpClass::kFused,
                                     .inputs = {6, 7},
                                     .outputs = 3,
                                     .attrs = {&attr::kReverse},
                                     .shape_rule = LstmGradShape,
                                     .decomposition = DecomposeLstmGrad,
                                     .precision = Precision::kDecomposed};

}  // namespace spool
