#include <spool/abstract/cancellation.h>
#include <spool/abstract/decorator.h>
#include <spool/gradients/rule.h>
#include <spool/graph/control/batched_regions.h>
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

// Takes the sequences apart, and stacks the outputs. Outside any transform, that needs no memory but for the stacks.
// A transform sees one op for each list instead, whose derivative costs no more than the list does.
class Stacks {
 public:
  Stacks(TensorSpan sequences, int64_t length)
      : sequences_(sequences), length_(length), in_place_(!isa<DecoratorContext>(&CurrentContext())) {
    for (size_t i = 0; i < sequences.size() && !in_place_; ++i)
      Unstack(sequences[i], 0, absl::MakeSpan(entries_.emplace_back(length)));
  }

  Tensor TakeEntry(size_t sequence, int64_t at) {
    return in_place_ ? Select(sequences_[sequence], 0, at) : std::move(entries_[sequence][at]);
  }

  void Put(PublicCall& call, size_t output, int64_t at, Tensor value) {
    if (output == outputs_.size()) outputs_.push_back({value.spec(), TensorList(in_place_ ? 1 : length_)});
    auto& [spec, parts] = outputs_[output];
    if (value.spec() != spec) {
      call.Refuse("output ", output, " is ", spec, " in one step, but ", value, " in another");
    } else if (in_place_) {
      const TensorDeviceScope placed(value);
      if (!parts[0].defined()) parts[0] = Zeros(Shape(length_).Then(spec.shape), spec.dtype);
      parts[0] = UpdateSlice(std::move(parts[0]), {{at, at + 1}}, value);
      call.Require(parts[0]);
    } else {
      parts[at] = std::move(value);
    }
  }

  Tensor Stacked(size_t output) const { return in_place_ ? outputs_[output].parts[0] : Stack(outputs_[output].parts); }

 private:
  struct Output {
    TensorSpec spec;
    // The value of each step, or only the whole stack.
    TensorList parts;
  };

  TensorSpan sequences_;
  int64_t length_;
  bool in_place_;
  PooledVector<TensorList> entries_;
  PooledVector<Output> outputs_;
};

// Runs the steps, of which there is at least one, as they come. Each may write over the carry that it is given.
TensorList RunSteps(PublicCall& call, FlatFunction body, const Layout& layout, TensorList inputs) {
  const Parts parts(inputs, {layout.carried, layout.scanned});
  const Specs carried = SpecsOf(parts[0]);
  Stacks stacks(parts[1], layout.length);
  TensorList results = Taken(absl::MakeSpan(inputs).first(layout.carried));
  for (int64_t step = 0; step < layout.length && !call.failed(); ++step) {
    const int64_t at = layout.reverse ? layout.length - 1 - step : step;
    results.resize(layout.carried);
    results.reserve(inputs.size());
    for (size_t i = 0; i < layout.scanned; ++i) results.push_back(stacks.TakeEntry(i, at));
    results.insert(results.end(), parts[2].begin(), parts[2].end());
    results = CallBack(call, body, std::move(results));
    call.Check(CheckCarried(carried, SpecsOf(results)));
    if (CancellationRequested()) call.Fail(WasCancelled());
    for (size_t i = layout.carried; i < results.size() && !call.failed(); ++i)
      stacks.Put(call, i - layout.carried, at, std::move(results[i]));
  }
  if (call.failed()) return TensorList(results.size(), call.error());
  for (size_t i = layout.carried; i < results.size(); ++i) results[i] = stacks.Stacked(i - layout.carried);
  return results;
}

// Runs the steps, or else traces `f` and runs the op.
TensorList ScanOver(PublicCall& call, FlatFunction f, Layout layout, TensorList inputs) {
  const auto has_steps = [&] { return !call.failed() && layout.length > 0; };
  if (has_steps() && !Tracing()) return RunSteps(call, f, layout, std::move(inputs));

  Closures body(call);
  const Specs results = body.Add(f, inputs, layout.OneStep(inputs));
  call.Check(CheckCarried(SpecsOf(TensorSpan(inputs).first(layout.carried)), results));
  // A step that changes a flag which it has read is not like the next one.
  if (has_steps() && !body.flags(0).Repeats()) return RunSteps(call, f, layout, std::move(inputs));
  if (has_steps()) body.flags(0).ApplyWrites();
  layout.carried += body.state_size();
  const FunctionPtr pure = body.Pure(0, "body");
  return body.Commit(RunScan(call, pure, layout, body.Inputs(inputs), body.state_size() + results.size()));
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

void CallSteps(Attrs attrs, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs, RegionCall call_region) {
  PublicCall call(kScanName);
  const Layout layout = Layout::Of(attrs);
  if (layout.length > 0) {
    std::ranges::move(ScanOver(call, Calling(call_region, attrs, attr::kFunction), layout, Taken(inputs)),
                      outputs.begin());
    return;
  }
  const Graph& body = GraphOf(attrs[attr::kFunction]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = body.values[body.outputs[i]].spec;
    outputs[i] = i < layout.carried ? inputs[i] : Zeros(Shape(0).Then(spec.shape), spec.dtype);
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
  const Mask reached = ReachedOverSteps(body, layout.carried, SeededOutputs(s));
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
  DropUnreached(reached, cotangents);
}

// Scans again, with a tangent beside each carried value and each sequence that has one.
void PushScan(const Step& s, TensorSpan of_inputs, absl::Span<Tensor> tangents) {
  PublicCall call(kScanName);
  const Layout layout = Layout::Of(s.attrs());
  const TensorList all_inputs = InputsOf(s);
  const Parts inputs(all_inputs, {layout.carried, layout.scanned});
  const Parts directions(of_inputs, {layout.carried, layout.scanned});
  Mask moves;
  for (const Tensor& direction : directions[1]) moves.push_back(direction.defined());
  const TensorList of_sequences = GatherByMask(directions[1], moves);

  const auto body = [&](absl::Span<Tensor> arguments) {
    const Parts given(arguments, {layout.carried, layout.carried, layout.scanned});
    TensorList of_entries(layout.scanned);
    ScatterByMask(given[3], moves, 0, layout.scanned, absl::MakeSpan(of_entries));
    const auto next = PushThrough(s.attr(attr::kFunction), Joined({given[0], given[2], inputs[2]}),
                                  Joined({given[1], of_entries, directions[2]}), s.registry());
    return Joined({TensorSpan(next.value).first(layout.carried), next.tangent});
  };
  TensorList results =
      ScanOver(call, body, {2 * layout.carried, layout.scanned + of_sequences.size(), layout.length, layout.reverse},
               Joined({inputs[0], OrZeros(directions[0], inputs[0]), inputs[1], of_sequences}));
  std::ranges::move(absl::MakeSpan(results).subspan(layout.carried), tangents.begin());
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

constexpr GradientRule kScanRule = GradientRule::Jointly(Reads::kInputs, PullScan).WithForward(PushScan);
constexpr Regions kScanRegions{CallSteps};

}  // namespace

TensorList FlatScan(FlatFunction f, absl::Span<const Tensor> initial, absl::Span<const Tensor> sequences,
                    bool reverse) {
  PublicCall call(kScanName);
  TensorList inputs = Joined({initial, sequences});
  for (const Tensor& input : inputs) call.Require(input);
  if (sequences.empty()) call.Refuse("needs a sequence to go along; for a count of steps, pass Arange(count)");
  const Layout layout{initial.size(), sequences.size(), sequences.empty() ? 0 : sequences[0].dim(0), reverse};
  call.Check(CheckSequences(sequences, layout.length));
  return ScanOver(call, f, layout, std::move(inputs));
}

}  // namespace internal

constinit const OpDef ops::kScan{
    .name = internal::kScanName,
    .inputs = {0, Arity::kAny},
    .outputs = OpDef::kAnyOutputs,
    .attrs = {&attr::kFunction, &attr::kCarried, &attr::kScanned, &attr::kLength, &attr::kDescending},
    .shape_rule = internal::ScanShapes,
    .decomposition = internal::DecomposeRegions,
    .gradient = &internal::kScanRule,
    .batching = internal::BatchScan,
    .regions = &internal::kScanRegions,
    .takes_complex = true};

}  // namespace spool
