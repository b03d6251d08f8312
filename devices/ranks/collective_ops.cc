#include <spool/abstract/op_call.h>
#include <spool/base/message.h>
#include <spool/devices/ranks/collective_ops.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/gradients/rule.h>
#include <spool/ops/batching.h>
#include <spool/ops/complex/parts.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/shape_rules.h>

namespace spool {
namespace {

using internal::Ranks;

const Ranks* RanksOf(Attrs attrs) { return dyn_cast<Ranks>(attrs[attr::kRanks].get()); }

absl::Status CollectiveShapes(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  const Ranks* ranks = RanksOf(op.attrs());
  if (ranks == nullptr) return internal::Invalid("needs a communicator");
  if (std::ssize(outputs) != op.num_inputs()) return internal::Invalid("has one result for each input");
  SPOOL_RETURN_IF_ERROR(internal::CheckSameDTypes(op));
  for (int i = 0; i < op.num_inputs(); ++i) outputs[i] = op.input(i).spec();

  const Tensor& x = op.input(0);
  if (&op.def() == &ops::kBroadcast) {
    const int64_t root = op.attr(attr::kRoot);
    return root >= 0 && root < ranks->size() ? absl::OkStatus() : internal::Invalid("there is no rank ", root);
  }
  if (&op.def() != &ops::kAllGather && x.dtype() == DType::kBool)
    return internal::Invalid("cannot add up ", x, "; Cast it");
  if (&op.def() == &ops::kAllReduce) return op.attr(attr::kMean) ? internal::CheckFloating(x) : absl::OkStatus();

  SPOOL_RETURN_IF_ERROR(internal::CheckAxis(x, 0));
  if (&op.def() == &ops::kReduceScatter && x.dim(0) % ranks->size() != 0) {
    return internal::Invalid("cannot split an axis of size ", x.dim(0), " evenly among ", ranks->size(), " ranks");
  }
  outputs[0].shape[0] = &op.def() == &ops::kAllGather ? x.dim(0) * ranks->size() : x.dim(0) / ranks->size();
  return absl::OkStatus();
}

Tensor Among(const Step& s, OpCall& collective) { return collective.Set(attr::kRanks, s.attr(attr::kRanks)).Run(); }

constexpr GradientRule kAllReduceRule =
    GradientRule::Jointly(Reads::kNothing, [](const Step& s, absl::Span<Tensor> of_inputs) {
      OpCall sum(ops::kAllReduce);
      for (int i = 0; i < s.num_inputs(); ++i) {
        const Tensor& g = s.record().cotangents[i];
        sum.Add(g.defined() ? Tensor(g) : Zeros(s.shape(i), s.dtype(i)));
      }
      sum.SetAll(s.attrs()).Run(of_inputs);
    });

constexpr GradientRule kBroadcastRule{Reads::kNothing, [](const Step& s) {
                                        const Tensor sum =
                                            Among(s, OpCall(ops::kAllReduce, s.g()).Set(attr::kMean, false));
                                        return Where(RanksOf(s.attrs())->RankTensor() == s.attr(attr::kRoot), sum, 0);
                                      }};

constexpr GradientRule kAllGatherRule{Reads::kNothing,
                                      [](const Step& s) { return Among(s, OpCall(ops::kReduceScatter).Add(s.g())); }};
constexpr GradientRule kReduceScatterRule{Reads::kNothing,
                                          [](const Step& s) { return Among(s, OpCall(ops::kAllGather).Add(s.g())); }};

// The batch goes second, which leaves the first axis to the op.
bool BatchCollective(const BatchedOp& op, absl::Span<Tensor> outputs) {
  const int place = &op.def() == &ops::kAllGather || &op.def() == &ops::kReduceScatter ? 1 : 0;
  OpCall call(op.def());
  for (int i = 0; i < op.num_inputs(); ++i) call.Add(MoveAxis(op.Expanded(i), 0, place));
  call.SetAll(op.attrs()).Run(outputs);
  for (Tensor& output : outputs) output = MoveAxis(output, place, 0);
  return true;
}

constexpr OpDef CollectiveOp(const char* name, int max_inputs, const AttrKey* option, const GradientRule& rule) {
  return {.name = name,
          .op_class = OpClass::kLinear,
          .inputs = {1, max_inputs},
          .outputs = OpDef::kAnyOutputs,
          .attrs = {&attr::kRanks, option},
          .shape_rule = CollectiveShapes,
          .decomposition = internal::LaunchCollective,
          .gradient = &rule,
          .batching = BatchCollective,
          .effects = Effects::kOrdered,
          .for_complex = internal::OnPairs};
}

}  // namespace

constinit const OpDef ops::kAllReduce = CollectiveOp("AllReduce", Arity::kAny, &attr::kMean, kAllReduceRule);
constinit const OpDef ops::kBroadcast = CollectiveOp("Broadcast", 1, &attr::kRoot, kBroadcastRule);
constinit const OpDef ops::kAllGather = CollectiveOp("AllGather", 1, nullptr, kAllGatherRule);
constinit const OpDef ops::kReduceScatter = CollectiveOp("ReduceScatter", 1, nullptr, kReduceScatterRule);

}  // namespace spool
