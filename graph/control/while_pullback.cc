// Binomial checkpointing (Griewank and Walther's Revolve). A stack holds the carries of some steps. From the latest,
// the loop runs on, and either stacks another or has come to the last step that is left, and pulls back through it.
#include <spool/gradients/rule.h>
#include <spool/graph/control/batched_regions.h>
#include <spool/graph/control/while_pullback.h>
#include <spool/graph/control_flow.h>
#include <spool/graph/graph_ops.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/transforms/custom_gradient.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

// Where to put the checkpoints. With c of them, and no step repeated more than r times, C(c + r, c) steps can be
// undone.
class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(TensorSpan carry) {
    int64_t bytes = 1;
    for (const Tensor& value : carry) bytes += value.size() * SizeOf(value.dtype());
    slots_ = std::clamp<int64_t>(kBudget / bytes, 12, 48);
    // Row c starts with two zeros, for r = -2 and r = -1.
    std::vector<int64_t> reach(slots_ * kColumns);
    for (int64_t c = 0; c < slots_; ++c) {
      int64_t* const row = &reach[c * kColumns];
      for (int64_t i = 2; i < kColumns; ++i) row[i] = c == 0 ? 1 : row[i - 1] + row[i - kColumns];
      if (c > 0) row[kColumns - 1] = INT64_MAX / 2;
    }
    reach_ = Constant(reach, {slots_, kColumns});
  }

  // The last slot is never part of the stack, so there is always one above the top to write to.
  int64_t slots() const { return slots_; }

  // How far to go from the checkpoint in slot `top`, if `steps` steps that start at it are still to be undone.
  Tensor Stride(const Tensor& top, const Tensor& steps) const {
    const Tensor row = Take(reach_, slots_ - 1 - top);
    const Tensor repeats = Sum(row < steps);
    const Tensor least = Maximum(steps - Take(Take(reach_, slots_ - 2 - top), repeats), Take(row, repeats - 2));
    return Minimum(Maximum(least, 1), steps - 1);
  }

 private:
  static constexpr int64_t kBudget = 1 << 18;
  static constexpr int64_t kColumns = 24;

  int64_t slots_;
  Tensor reach_;
};

Tensor CountSteps(const FunctionPtr& condition, const FunctionPtr& body, TensorSpan inputs) {
  const TensorList constants = Detached(inputs);
  const Parts parts(constants, {static_cast<size_t>(body->num_outputs())});
  const auto goes_on = [&](absl::Span<Tensor> all) { return Results(condition, Joined({all.subspan(1), parts[1]})); };
  const auto step = [&](absl::Span<Tensor> all) {
    return Joined({{all[0] + 1}, Results(body, Joined({all.subspan(1), parts[1]}))});
  };
  return FlatWhile(goes_on, step, Joined({{Scalar<int64_t>(0)}, parts[0]}))[0];
}

// The steps of one example, on a schedule that may be longer. Past its own last step it stays at the start of that one,
// where the body is known to work.
struct CountedLoop {
  TensorList Advance(TensorSpan carry, const Tensor& from, const Tensor& to) const {
    const Mask keys = SharedKeys(body, Mask(body->num_inputs()));
    const auto goes_on = [&](absl::Span<Tensor> all) { return TensorList{all[0] < to}; };
    const auto step = [&](absl::Span<Tensor> all) {
      TensorList next = Joined({{all[0] + 1}, Results(body, Joined({all.subspan(1), constants}))});
      const Tensor moves = next[0] < count;
      // The examples share a generator's key, so it must go on for them all.
      for (size_t i = 1; i < next.size(); ++i) next[i] = keys[i - 1] ? next[i] : Where(moves, next[i], all[i]);
      return next;
    };
    return Joined({TensorSpan(FlatWhile(goes_on, step, Joined({{from}, carry}))).subspan(1)});
  }

  // `sums` has the cotangents of the carry, and then the sums of those of the wanted constants.
  TensorList PullStep(const Tensor& step, TensorSpan carry, TensorSpan sums) const {
    const TensorList all = PullThrough(body, Joined({carry, constants}), wanted, sums.first(carry.size()), registry);
    TensorList pulled = GatherByMask(all, wanted);
    const Tensor taken = step < count;
    for (size_t i = 0; i < pulled.size(); ++i)
      pulled[i] = Where(taken, i < carry.size() ? pulled[i] : pulled[i] + sums[i], sums[i]);
    return pulled;
  }

  const FunctionPtr& body;
  TensorSpan constants;
  const Tensor& count;
  const Mask& wanted;
  const GradientRegistry* registry;
};

TensorList UndoSteps(const CountedLoop& loop, const Tensor& steps, TensorSpan initial, TensorSpan sums) {
  const CheckpointSchedule schedule(initial);
  const size_t carried = initial.size();
  // The first stack says which step each checkpoint starts.
  TensorList stacks = Joined({{Scalar<int64_t>(0)}, initial});
  for (Tensor& stack : stacks) stack = BroadcastTo(stack, Shape(schedule.slots()).Then(stack.shape()));

  const auto any_left = [](absl::Span<Tensor> all) { return TensorList{all[0] > 0}; };
  const auto go_on = [&](absl::Span<Tensor> all) {
    const Tensor& left = all[0];
    const Tensor& top = all[1];
    TensorList written = Taken(all.subspan(2, 1 + carried));
    TensorList latest;
    for (const Tensor& stack : written) latest.push_back(Take(stack, top));
    const Tensor stride = schedule.Stride(top, left - latest[0]);
    const Tensor at = latest[0] + stride;
    const TensorList reached = Joined({{at}, loop.Advance(TensorSpan(latest).subspan(1), latest[0], at)});
    for (size_t i = 0; i < written.size(); ++i) written[i] = UpdateRows(std::move(written[i]), top + 1, reached[i]);

    const Tensor is_last = at == left - 1;
    const auto pull = [&](absl::Span<Tensor> given) {
      return loop.PullStep(at, TensorSpan(reached).subspan(1), given);
    };
    const TensorList pulled = FlatCond(is_last, pull, Taken, Taken(all.subspan(3 + carried)));
    return Joined(
        {{Where(is_last, at, left), Where(is_last, Where(stride == 0, top - 1, top), top + 1)}, written, pulled});
  };
  const TensorList results = FlatWhile(any_left, go_on, Joined({{steps, Scalar<int64_t>(0)}, stacks, sums}));
  return Joined({TensorSpan(results).last(sums.size())});
}

absl::Status ScheduleShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  if (op.num_inputs() != std::ssize(outputs)) return Invalid("needs as many results as inputs");
  for (int i = 0; i < op.num_inputs(); ++i) outputs[i] = op.input(i).spec();
  return absl::OkStatus();
}

void PassInputs(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  for (int i = 0; i < op.num_inputs(); ++i) outputs[i] = op.input(i);
}

bool BatchSchedule(const BatchedOp& op, absl::Span<Tensor> outputs) {
  Mask batched = BatchedInputs(op);
  TensorList inputs = InputsOf(op);
  if (batched[0]) {
    inputs = WithActiveInputs(op.input(0) > 0, inputs, batched);
    inputs[0] = op.size() > 0 ? Max(op.input(0)) : Sum(op.input(0));
    batched[0] = false;
  }
  TensorList results(outputs.size());
  OpCall(op.def()).AddAll(inputs).Run(absl::MakeSpan(results));
  return SetOutputs(op, results, batched, outputs);
}

constexpr GradientRule kPassOnRule =
    GradientRule::Jointly(Reads::kNothing, [](const Step& s, absl::Span<Tensor> cotangents) {
      std::ranges::copy(s.record().cotangents, cotangents.begin());
    }).WithForward([](const Step&, TensorSpan of_inputs, absl::Span<Tensor> tangents) {
      std::ranges::copy(of_inputs, tangents.begin());
    });

}  // namespace

void PullWhile(const Step& s, absl::Span<Tensor> cotangents) {
  const FunctionPtr& body = s.attr(attr::kFunction);
  const size_t carried = s.num_outputs();
  const Mask reached = ReachedOverSteps(body, carried, SeededOutputs(s));
  const TensorList inputs = InputsOf(s);
  PublicCall call(s.def().name);
  for (const Tensor& input : inputs) call.Require(input);
  Mask wanted = NeedsOf(s);
  std::fill_n(wanted.begin(), carried, true);
  TensorList seeds = CotangentsOf(s);
  for (const Tensor& constant : GatherByMask(TensorSpan(inputs).subspan(carried), wanted, carried))
    seeds.push_back(ZerosLike(constant));

  const Tensor count = CountSteps(s.attr(attr::kCondition), body, inputs);
  TensorList shared(2 + inputs.size());
  OpCall(ops::kShareSchedule, count, count).AddAll(inputs).Run(absl::MakeSpan(shared));
  const Parts parts(shared, {2, carried});
  TensorList pulled = UndoSteps({body, parts[2], shared[1], wanted, s.registry()}, shared[0], parts[1], seeds);
  for (size_t i = 0; i < pulled.size(); ++i) pulled[i] = Where(count > 0, pulled[i], seeds[i]);
  ScatterByMask(pulled, wanted, 0, wanted.size(), cotangents);
  DropUnreached(reached, cotangents);
}

}  // namespace internal

constinit const OpDef ops::kShareSchedule{.name = "ShareSchedule",
                                          .inputs = {2, Arity::kAny},
                                          .outputs = OpDef::kAnyOutputs,
                                          .shape_rule = internal::ScheduleShapes,
                                          .decomposition = internal::PassInputs,
                                          .gradient = &internal::kPassOnRule,
                                          .batching = internal::BatchSchedule,
                                          .takes_complex = true};

}  // namespace spool
