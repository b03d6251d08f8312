// Branches, loops, and the sequences that they build.
#include <spool/abstract/cancellation.h>
#include <spool/abstract/execution/public_call.h>
#include <spool/graph/control/loop_checks.h>
#include <spool/graph/control_flow.h>
#include <spool/onnx/import/operators.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal::onnx {
namespace {

// The body as a function of tensors. Nothing is thrown through the loop or the branch that calls it.
TensorList CallBody(const Call& c, const Block& body, absl::Span<const Tensor> inputs) {
  TensorList outputs;
  const absl::Status status = Attempt([&] {
    for (const Value& output : c.frame().Run(body, Values(inputs))) outputs.push_back(c.frame().Placed(output));
  });
  return status.ok() ? outputs : TensorList(body.outputs.size(), ErrorTensor(status));
}

// Nothing if it is traced, or differs between examples.
std::optional<bool> Holds(const Value& condition) {
  std::optional<HostScope> host;
  if (condition.known) host.emplace();
  PublicCall call("OnnxModel");
  const std::optional<bool> holds = ReadPredicate(call, condition.tensor);
  if (call.failed()) Require(call.error().status());
  return holds;
}

Values If(const Call& c) {
  const Block& then = c.Body("then_branch");
  const Block& otherwise = c.Body("else_branch");
  if (const std::optional<bool> holds = Holds(c.value(0))) return c.frame().Run(*holds ? then : otherwise, {});
  if (then.outputs.size() != otherwise.outputs.size()) Refuse("its branches differ in their number of outputs");
  return Values(FlatCond(
      c.x(), [&](absl::Span<Tensor>) { return CallBody(c, then, {}); },
      [&](absl::Span<Tensor>) { return CallBody(c, otherwise, {}); }, {}));
}

Value Known(auto number) {
  const HostScope host;
  return {Scalar(number), /*is_known=*/true};
}

// The rest of a Loop, from a state of its count, its condition and its carried values.
Values LoopInTrace(const Call& c, const Block& body, const Values& state) {
  if (body.outputs.size() >= state.size()) Refuse("stacks outputs for a number of steps that a trace does not know");
  TensorList initial;
  for (const Value& value : state) initial.push_back(c.frame().Placed(value));
  initial[1] = Reshape(initial[1], {});
  const Tensor most = c.Optional(0);
  const auto goes_on = [&](absl::Span<Tensor> now) {
    return TensorList{most.defined() ? now[1] && now[0] < most : now[1]};
  };
  const auto advance = [&](absl::Span<Tensor> now) {
    TensorList next = CallBody(c, body, now);
    next[0] = c.Has(1) ? Reshape(next[0], {}) : now[1];
    next.insert(next.begin(), now[0] + 1);
    return next;
  };
  return Values(absl::MakeConstSpan(FlatWhile(goes_on, advance, initial)).subspan(2));
}

// It goes a step at a time while it can read its condition, so shapes may change, and sequences grow.
Values Loop(const Call& c) {
  const Block& body = c.Body("body");
  Values state = {Known(int64_t{0}), c.Has(1) ? c.value(1) : Known(true)};
  for (int i = 2; i < c.num_inputs(); ++i) state.push_back(c.value(i));
  const size_t first_stacked = state.size() - 1;
  if (body.outputs.size() < first_stacked) Refuse("its graph has too few outputs");
  if (c.Has(0) && !c.value(0).known && !Holds(c.x() > 0).has_value()) return LoopInTrace(c, body, state);

  const int64_t most = c.Has(0) ? c.ReadInteger(0) : INT64_MAX;
  PooledVector<TensorList> stacks(body.outputs.size() - first_stacked);
  for (int64_t step = 0; step < most; state[0] = Known(++step)) {
    if (CancellationRequested()) Require(WasCancelled());
    const std::optional<bool> goes_on = Holds(state[1]);
    if (!goes_on.has_value()) return LoopInTrace(c, body, state);
    if (!*goes_on) break;
    Values next = c.frame().Run(body, state);
    if (CarriesError(next[0].tensor)) return Values(TensorList(c.num_outputs(), next[0].tensor));
    for (size_t i = c.Has(1) ? 0 : 1; i < first_stacked; ++i) state[i + 1] = std::move(next[i]);
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(c.frame().Placed(next[first_stacked + i]));
  }
  Values results(state.begin() + 2, state.end());
  // Only running the body tells the shapes of stacks that are empty.
  const Values trial = !stacks.empty() && stacks[0].empty() ? c.frame().Run(body, state) : Values();
  for (size_t i = 0; i < stacks.size(); ++i) {
    results.push_back(trial.empty() ? Stack(stacks[i])
                                    : Slice(Unsqueeze(c.frame().Placed(trial[first_stacked + i]), 0), 0, 0, 0));
  }
  return results;
}

Values Scan(const Call& c) {
  const Block& body = c.Body("body");
  TensorList inputs = c.All();
  const int64_t carried = c.num_inputs() - Bounded("num_scan_inputs", c.Int("num_scan_inputs"));
  if (carried < 0 || carried > std::ssize(body.outputs)) Refuse("its inputs do not fit its graph");
  const auto entry = [&](const char* name, size_t i) {
    const Integers list = c.List<int64_t>(name);
    return i - carried < list.size() ? list[i - carried] : 0;
  };
  for (size_t i = carried; i < inputs.size(); ++i) {
    inputs[i] = MoveAxis(inputs[i], entry("scan_input_axes", i), 0);
    if (entry("scan_input_directions", i) != 0) inputs[i] = Flip(inputs[i], 0);
  }
  const absl::Span<const Tensor> all(inputs);
  TensorList results = FlatScan([&](absl::Span<Tensor> given) { return CallBody(c, body, given); }, all.first(carried),
                                all.subspan(carried), /*reverse=*/false);
  for (size_t i = carried; i < results.size(); ++i) {
    if (entry("scan_output_directions", i) != 0) results[i] = Flip(results[i], 0);
    results[i] = MoveAxis(results[i], 0, entry("scan_output_axes", i));
  }
  return Values(results);
}

// Input `i` as a place in a sequence, or the last of the `places`.
int64_t PlaceIn(const Call& c, int i, int64_t size, int64_t places) {
  const int64_t given = c.Has(i) ? c.ReadInteger(i) : places - 1;
  if (given < -size || given >= places) Refuse("a sequence of ", size, " has no position ", given);
  return given < 0 ? given + size : given;
}

Values SequenceAt(const Call& c) {
  const TensorList& items = c.Sequence(0);
  return items[PlaceIn(c, 1, std::ssize(items), std::ssize(items))];
}

Values SequenceInsert(const Call& c) {
  TensorList items = c.Sequence(0);
  items.insert(items.begin() + PlaceIn(c, 2, std::ssize(items), std::ssize(items) + 1), c.x(1));
  return {Value(std::move(items))};
}

Values SequenceErase(const Call& c) {
  TensorList items = c.Sequence(0);
  items.erase(items.begin() + PlaceIn(c, 1, std::ssize(items), std::ssize(items)));
  return {Value(std::move(items))};
}

Values SplitToSequence(const Call& c) {
  const int axis = AxisOf(c.Int("axis", 0), c.x().rank());
  Integers sizes = c.Has(1) ? c.ReadIntegers(1) : Integers{1};
  if (!c.Has(1) || c.x(1).rank() == 0) {
    const int64_t each = Bounded("the size of a part", sizes[0]);
    sizes.clear();
    for (int64_t left = c.x().dim(axis); left > 0; left -= each) sizes.push_back(std::min(left, each));
  }
  TensorList items;
  for (const Tensor& part : Split(c.x(), sizes, axis))
    items.push_back(Checked(c.Has(1) || c.Flag("keepdims", true) ? part : Squeeze(part, axis)));
  return {Value(std::move(items))};
}

constexpr Operator::Kind kHandsOn = Operator::kHandsOn;

// clang-format off
constexpr Operator kControlOperators[] = {
    {"If",                 If, "then_branch else_branch", 0, 1, kHandsOn},
    {"Loop",               Loop, "body", 0b11, 1, kHandsOn},
    {"Scan",               Scan, "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
                           0, 9, kHandsOn},
    {"SequenceEmpty",      [](const Call&) { return Values{Value(TensorList())}; }, "dtype", 0, 1, kHandsOn},
    {"SequenceConstruct",  SPOOL_RUN({Value(c.All())}), "", 0, 1, kHandsOn},
    {"SequenceInsert",     SequenceInsert, "", 0b100, 1, kHandsOn},
    {"SequenceErase",      SequenceErase, "", 0b10, 1, kHandsOn},
    {"SequenceAt",         SequenceAt, "", 0b10, 1, kHandsOn},
    {"SplitToSequence",    SplitToSequence, "axis keepdims", 0b10, 1, kHandsOn},
    {"ConcatFromSequence", SPOOL_RUN((c.Flag("new_axis") ? Stack : Concat)(c.Sequence(0), c.Int("axis"))), "axis new_axis", 0, 1, kHandsOn},
    {"SequenceLength",     SPOOL_RUN(Scalar(int64_t{std::ssize(c.Sequence(0))})), "", 0, 1, Operator::kOfShapes},
    {"OptionalHasElement", SPOOL_RUN(Scalar(c.Has(0))), "", 0, 1, Operator::kOfShapes},
    {"OptionalGetElement", SPOOL_RUN({c.value(0)})},
};
// clang-format on

}  // namespace

absl::Span<const Operator> ControlOperators() { return kControlOperators; }

}  // namespace spool::internal::onnx
