#include <spool/abstract/op_call.h>
#include <spool/nn/layers/initialise.h>
#include <spool/nn/layers/layer_scope.h>
#include <spool/nn/recurrent.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/network/recurrence.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {

Recurrent::Recurrent(const char* name, int64_t gates, int64_t in, int64_t hidden, Generator& generator,
                     const nn::RecurrentOptions& options)
    : name_(name), options_(options), dropout_(options.dropout, generator) {
  constexpr int64_t kMaxLayers = 1 << 10;
  PublicCall call(name);
  if (hidden < 1 || hidden > INT32_MAX || options.layers < 1 || options.layers > kMaxLayers) {
    call.Refuse("cannot have ", options.layers, " layers of ", hidden, " units");
  }
  const int64_t directions = options.bidirectional ? 2 : 1;
  const auto map = [&](int64_t inputs) {
    const auto draw = [&](const Shape& shape) {
      return UniformVariable(call, shape, BoundFor(hidden), generator, options.dtype);
    };
    const int64_t outputs = call.failed() ? 0 : gates * hidden;
    Variable weight = draw({outputs, inputs});
    return nn::Linear(std::move(weight), options.bias ? draw(outputs) : Variable());
  };
  do {
    cells.push_back({map(std::ssize(cells) < directions ? in : directions * hidden), map(hidden)});
  } while (!call.failed() && std::ssize(cells) < options.layers * directions);
}

void Recurrent::Visit(nn::Visitor& visit) {
  const size_t directions = options_.bidirectional ? 2 : 1;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string layer = Text("_l", i / directions, i % directions == 1 ? "_reverse" : "");
    visit("weight_ih" + layer, cells[i].from_input.weight);
    visit("weight_hh" + layer, cells[i].from_hidden.weight);
    visit("bias_ih" + layer, cells[i].from_input.bias);
    visit("bias_hh" + layer, cells[i].from_hidden.bias);
  }
  dropout_.Visit(visit);
}

Tensor Recurrent::Run(const Tensor& x, const Tensor& lengths, absl::Span<Tensor> state, CellSweep sweep) const {
  const LayerScope layer(cells[0].from_input.weight);
  PublicCall call(name_, x, cells.back().from_hidden.weight.cell());
  const int64_t time_axis = options_.batch_first ? 1 : 0;
  const int64_t in = cells[0].from_input.weight.cell().dim(1);
  if (x.rank() != 3 || x.dim(2) != in || x.dim(time_axis) == 0) {
    call.Refuse("needs ", options_.batch_first ? "[batch,time," : "[time,batch,", in, "] with some time, but got ", x);
  }
  const TensorSpec wanted{x.dtype(),
                          {std::ssize(cells), x.dim(1 - time_axis), cells[0].from_hidden.weight.cell().dim(1)}};
  for (const Tensor& part : state) {
    call.Allow(part);
    if (part.defined() && part.spec() != wanted)
      call.Refuse("the state for ", x, " must be ", wanted, ", but it is ", part);
  }
  call.Allow(lengths);
  if (lengths.defined() && lengths.shape() != Shape(wanted.shape[1]))
    call.Refuse("needs a length for each sequence of ", x, ", but got ", lengths);
  const Tensor counts =
      lengths.defined() && !call.failed() ? InRange("a length", lengths, 0, x.dim(time_axis)) : Tensor();
  call.Allow(counts);
  if (call.failed()) {
    std::ranges::fill(state, call.error());
    return call.error();
  }

  const size_t directions = options_.bidirectional ? 2 : 1;
  PooledVector<TensorList> last(state.size());
  Tensor sequence = Transpose(x, 0, time_axis);
  TensorList outputs;
  for (size_t i = 0; i < cells.size(); ++i) {
    TensorList now;
    for (const Tensor& part : state) {
      now.push_back(part.defined() ? Select(part, 0, static_cast<int64_t>(i))
                                   : Zeros(wanted.shape.From(1), wanted.dtype));
    }
    const auto with_cell = [&](const Tensor& given, absl::Span<const Tensor> initial, bool reverse) {
      return sweep(cells[i], given, initial, reverse);
    };
    outputs.push_back(SweepSequences(with_cell, sequence, counts, i % directions == 1, absl::MakeSpan(now)));
    for (size_t part = 0; part < state.size(); ++part) last[part].push_back(now[part]);

    if (outputs.size() < directions) continue;
    sequence = directions == 1 ? outputs[0] : Concat(outputs, 2);
    outputs.clear();
    if (i + 1 < cells.size()) sequence = dropout_(sequence);
  }
  for (size_t part = 0; part < state.size(); ++part) state[part] = Stack(last[part]);
  return Transpose(sequence, 0, time_axis);
}

}  // namespace spool::internal

namespace spool::nn {

RecurrentResult<LstmState> Lstm::operator()(const Tensor& x, const LstmState& initial, const Tensor& lengths) const {
  const auto sweep = [](const Cell& cell, const Tensor& sequence, absl::Span<const Tensor> state, bool reverse) {
    const Tensor own = internal::ReadIfDefined(cell.from_input.bias);
    const Tensor other = internal::ReadIfDefined(cell.from_hidden.bias);
    const Tensor bias = own.defined() && other.defined() ? own + other : own.defined() ? own : other;
    internal::TensorList results(3);
    OpCall(ops::kLstm, spool::Linear(sequence, cell.from_input.weight, bias), cell.from_hidden.weight.Read(), state[0],
           state[1])
        .Set(attr::kReverse, reverse)
        .Run(absl::MakeSpan(results));
    return results;
  };
  Tensor both[] = {initial.hidden, initial.cell};
  Tensor output = Run(x, lengths, both, sweep);
  return {std::move(output), {std::move(both[0]), std::move(both[1])}};
}

RecurrentResult<Tensor> Gru::operator()(const Tensor& x, const Tensor& initial, const Tensor& lengths) const {
  const auto sweep = [](const Cell& cell, const Tensor& sequence, absl::Span<const Tensor> state, bool reverse) {
    const Tensor weight = cell.from_hidden.weight;
    const Tensor bias = internal::ReadIfDefined(cell.from_hidden.bias);
    internal::TensorList results(2);
    OpCall(ops::kGru, cell.from_input(sequence), weight, bias.defined() ? bias : Zeros(weight.dim(0), weight.dtype()),
           state[0])
        .Set(attr::kReverse, reverse)
        .Run(absl::MakeSpan(results));
    return results;
  };
  Tensor hidden = initial;
  Tensor output = Run(x, lengths, {&hidden, 1}, sweep);
  return {std::move(output), std::move(hidden)};
}

}  // namespace spool::nn
