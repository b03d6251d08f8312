#include <spool/gradients/rule.h>
#include <spool/graph/control/closure.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

constexpr char kScanName[] = "Scan";

struct Layout {
  static Layout Of(Attrs attrs) {
    return {static_cast<size_t>(attrs[attr::kCarried]), static_cast<size_t>(attrs[attr::kScanned]),
            attrs[attr::kLength], attrs[attr::kDescending]};
  }

  size_t first_constant() const { return carried + scanned; }

  // What the body gets, given the op's inputs.
  Specs OneStep(TensorSpan inputs) const {
    Specs specs = SpecsOf(inputs);
    for (size_t i = carried; i < first_constant(); ++i) {
      specs[i].shape = specs[i].shape.From(std::min(1, specs[i].shape.size()));
    }
    return specs;
  }

  size_t carried;
  size_t scanned;
  int64_t length;
  bool reverse;
};

TensorList RunScan(PublicCall& call, const FunctionPtr& body, const Layout& layout, TensorSpan inputs, size_t count) {
  OpCall scan(ops::kScan);
  scan.AddAll(inputs)
      .Set(attr::kFunction, body)
      .Set(attr::kCarried, static_cast<int64_t>(layout.carried))
      .Set(attr::kScanned, static_cast<int64_t>(layout.scanned))
      .Set(attr::kLength, layout.length)
      .Set(attr::kDescending, layout.reverse);
  return RunUnlessFailed(call, scan, count);
}

// Runs the steps, of which there is at least one, as they come.
TensorList Unroll(PublicCall& call, FlatFunction body, const Layout& layout, TensorSpan inputs) {
  const Parts parts(inputs, {layout.carried, layout.scanned});
  const Specs carried = SpecsOf(parts[0]);
  TensorList results = Joined({parts[0]});
  PooledVector<TensorList> columns;
  for (int64_t step = 0; step < layout.length && !call.failed(); ++step) {
    results.resize(layout.carried);
    for (const Tensor& sequence : parts[1]) {
      results.push_back(Select(sequence, 0, layout.reverse ? layout.length - 1 - step : step));
    }
    results.insert(results.end(), parts[2].begin(), parts[2].end());
    results = CallBack(call, body, std::move(results));
    if (const absl::Status status = CheckCarried(carried, SpecsOf(results)); !status.ok()) call.Fail(status);
    columns.resize(results.size() - layout.carried);
    for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back(std::move(results[layout.carried + i]));
  }
  if (call.failed()) return TensorList(results.size(), call.error());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (layout.reverse) std::ranges::reverse(columns[i]);
    results[layout.carried + i] = Stack(columns[i]);
  }
  return results;
}

absl::Status CheckSequences(TensorSpan sequences, int64_t length) {
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0 || sequence.dim(0) != length) {
      return Invalid("the sequence ", sequence, " does not have ", length, " entries along a first axis");
    }
  }
  return absl::OkStatus();
}

absl::Status ScanShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Layout layout = Layout::Of(op.attrs());
  const TensorList inputs = InputsOf(op);
  if (layout.carried > inputs.size() || layout.scanned > inputs.size() - layout.carried || layout.length < 0) {
    return Invalid("its attributes do not fit its inputs");
  }
  const Parts parts(inputs, {layout.carried, layout.scanned});
  SPOOL_RETURN_IF_ERROR(CheckSequences(parts[1], layout.length));
  SPOOL_RETURN_IF_ERROR(ResultsOf(op.attr(attr::kFunction), layout.OneStep(inputs), outputs));
  SPOOL_RETURN_IF_ERROR(CheckCarried(SpecsOf(parts[0]), {outputs.begin(), outputs.end()}));
  for (TensorSpec& stacked : outputs.subspan(layout.carried)) stacked.shape = Shape(layout.length).Then(stacked.shape);
  return absl::OkStatus();
}

void RunScan(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  PublicCall call(kScanName);
  const Layout layout = Layout::Of(op.attrs());
  if (layout.length > 0) {
    const auto body = [&](absl::Span<Tensor> arguments) { return Results(op.attr(attr::kFunction), arguments); };
    std::ranges::move(Unroll(call, body, layout, InputsOf(op)), outputs.begin());
    return;
  }
  Specs specs(outputs.size());
  ScanShapes(op, absl::MakeSpan(specs)).IgnoreError();  // It has passed before.
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = i < layout.carried ? op.input(static_cast<int>(i)) : Zeros(specs[i].shape, specs[i].dtype);
  }
}

// The carry that each step started from. The forward pass kept none of them.
TensorList History(PublicCall& call, const FunctionPtr& body, const Layout& layout, TensorSpan inputs) {
  const FunctionPtr keeping = TraceFunction(call, "history", ArgumentsOf(body), [&](absl::Span<Tensor> arguments) {
    return Joined({TensorSpan(Results(body, arguments)).first(layout.carried), arguments.first(layout.carried)});
  });
  return Joined({TensorSpan(RunScan(call, keeping, layout, inputs, 2 * layout.carried)).subspan(layout.carried)});
}

// Scans the other way. It carries the cotangents of the carry, and the sums of those of the constants.
void PullScan(const Step& s, absl::Span<Tensor> cotangents) {
  PublicCall call(kScanName);
  const Layout layout = Layout::Of(s.attrs());
  const FunctionPtr& body = s.attr(attr::kFunction);
  const TensorList all_inputs = InputsOf(s);
  const TensorList all_seeds = CotangentsOf(s);
  const Parts inputs(all_inputs, {layout.carried, layout.scanned});
  const Parts seeds(all_seeds, {layout.carried});
  Mask wanted = NeedsOf(s);
  std::fill_n(wanted.begin(), layout.carried, true);

  TensorList sums = GatherByMask(inputs[2], wanted, layout.first_constant());
  for (Tensor& sum : sums) sum = ZerosLike(sum);
  const TensorList back_inputs =
      Joined({seeds[0], sums, seeds[1], History(call, body, layout, all_inputs), inputs[1], inputs[2]});
  const Layout back{layout.carried + sums.size(), seeds[1].size() + layout.first_constant(), layout.length,
                    !layout.reverse};
  const FunctionPtr back_body =
      TraceFunction(call, "pullback", back.OneStep(back_inputs), [&](absl::Span<Tensor> arguments) {
        const Parts given(arguments, {layout.carried, sums.size(), seeds[1].size()});
        const TensorList all_pulled = PullThrough(body, given[3], wanted, Joined({given[0], given[2]}), s.registry());
        const Parts pulled(all_pulled, {layout.carried, layout.scanned});
        TensorList next_sums = GatherByMask(pulled[2], wanted, layout.first_constant());
        for (size_t i = 0; i < sums.size(); ++i) next_sums[i] += given[1][i];
        return Joined({pulled[0], next_sums, GatherByMask(pulled[1], wanted, layout.carried)});
      });
  const TensorList results = RunScan(call, back_body, back, back_inputs, std::ranges::count(wanted, true));
  TensorSpan rest = ScatterByMask(results, wanted, 0, layout.carried, cotangents);
  rest = ScatterByMask(rest, wanted, layout.first_constant(), wanted.size(), cotangents);
  ScatterByMask(rest, wanted, layout.carried, layout.first_constant(), cotangents);
}

bool BatchScan(const BatchedOp& op, absl::Span<Tensor> outputs) {
  PublicCall call(kScanName);
  const Layout layout = Layout::Of(op.attrs());
  Mask batched_inputs = BatchedInputs(op);
  Mask batched(outputs.size());
  const FunctionPtr body = BatchBody(call, op, op.attr(attr::kFunction), layout.carried, batched_inputs, batched);
  // The steps are the first axis of what is scanned and stacked, and the batch is the first of all else.
  TensorList inputs = InputsOf(op, batched_inputs);
  for (size_t i = layout.carried; i < layout.first_constant(); ++i) {
    if (batched_inputs[i]) inputs[i] = Transpose(inputs[i], 0, 1);
  }
  TensorList results = RunScan(call, body, layout, inputs, outputs.size());
  for (size_t i = layout.carried; i < results.size(); ++i) {
    if (batched[i]) results[i] = Transpose(results[i], 0, 1);
  }
  return SetOutputs(op, results, batched, outputs);
}

constexpr GradientRule kScanRule = GradientRule::Jointly(Reads::kInputs, PullScan);

}  // namespace

TensorList FlatScan(FlatFunction f, absl::Span<const Tensor> initial, absl::Span<const Tensor> sequences,
                    bool reverse) {
  PublicCall call(kScanName);
  const TensorList inputs = Joined({initial, sequences});
  for (const Tensor& input : inputs) call.Require(input);
  if (sequences.empty()) call.Refuse("needs a sequence to go along; for a count of steps, pass Arange(count)");
  Layout layout{initial.size(), sequences.size(), sequences.empty() ? 0 : sequences[0].dim(0), reverse};
  if (const absl::Status status = CheckSequences(sequences, layout.length); !status.ok()) call.Fail(status);
  if (!call.failed() && layout.length > 0 && !Tracing()) return Unroll(call, f, layout, inputs);

  Closures body(call);
  const Specs results = body.Add(f, layout.OneStep(inputs));
  if (const absl::Status status = CheckCarried(SpecsOf(initial), results); !status.ok()) call.Fail(status);
  layout.carried += body.state_size();
  const FunctionPtr pure = body.Pure(0, "body");
  return body.Commit(RunScan(call, pure, layout, body.Inputs(inputs), body.state_size() + results.size()));
}

}  // namespace internal

constinit const OpDef ops::kScan{
    .name = internal::kScanName,
    .inputs = {0, Arity::kAny},
    .outputs = OpDef::kAnyOutputs,
    .attrs = {&attr::kFunction, &attr::kCarried, &attr::kScanned, &attr::kLength, &attr::kDescending},
    .shape_rule = internal::ScanShapes,
    .decomposition = internal::RunScan,
    .gradient = &internal::kScanRule,
    .batching = internal::BatchScan};

}  // namespace spool
