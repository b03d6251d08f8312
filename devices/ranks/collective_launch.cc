// Turns a collective op into one exchange of a connection.
#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/placement.h>
#include <spool/base/message.h>
#include <spool/devices/ranks/collective_ops.h>
#include <spool/devices/ranks/connection.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/slice.h>

#include <utility>

namespace spool::internal {
namespace {

Exchange::Pattern PatternOf(const OpDef& def) {
  using enum Exchange::Pattern;
  if (&def == &ops::kAllReduce) return kAllReduce;
  if (&def == &ops::kBroadcast) return kBroadcast;
  return &def == &ops::kAllGather ? kAllGather : kReduceScatter;
}

// What the ranks must agree on, such as "AllReduce of f32[2,3], f32[3] (mean)".
std::string Description(const AbstractOperation& op) {
  std::string text = Text(op.def().name, " of ");
  for (int i = 0; i < op.num_inputs(); ++i) text += Text(i > 0 ? ", " : "", op.input(i));
  if (&op.def() == &ops::kBroadcast) text += Text(" from rank ", op.attr(attr::kRoot));
  return op.attr(attr::kMean) ? text + " (mean)" : text;
}

// The op, unlike the function, always gives memory of its own.
Tensor FreshVector(absl::Span<const Tensor> parts) {
  return OpCall(ops::kConcat).AddAll(parts).Set(attr::kAxis, 0).Run();
}

class CollectiveJob final : public WorkQueue::Job {
 public:
  CollectiveJob(Connection& connection, const AbstractOperation& op, absl::Span<const TensorSpec> results, Tensor flat)
      : connection_(connection),
        origin_(op.origin()),
        description_(Description(op)),
        results_(results.begin(), results.end()),
        mean_(op.attr(attr::kMean)),
        exchange_{PatternOf(op.def()), std::move(flat), {}, static_cast<int>(op.attr(attr::kRoot))} {}

  absl::Status Run(absl::Span<Tensor> values) override {
    // A GPU may find only now that a check has failed on every rank.
    if (absl::Status given = exchange_.input.status(); IsUnanimous(given)) return given;
    // All that follows a failure shares its error, so that it is reported once.
    Tensor& error = connection_.first_error();
    if (const absl::Status done = error.defined() ? absl::OkStatus() : Compute(values); !done.ok()) {
      error = absl::IsCancelled(done) ? MakeTensor<ErrorHandle>(done, /*seen=*/true) : ErrorTensor(done);
    }
    if (error.defined()) std::ranges::fill(values, error);
    return absl::OkStatus();
  }

  void Failed(const absl::Status& error) override { connection_.Abandon(error); }

 private:
  absl::Status Compute(absl::Span<Tensor> values) {
    const Device device = exchange_.input.device();
    const OriginScope named(origin_.On(connection_.PlaceFor(device)));
    Tensor& input = exchange_.input = ToDevice(exchange_.input, ambient.origin.device);
    const bool in_place =
        exchange_.pattern == Exchange::Pattern::kAllReduce || exchange_.pattern == Exchange::Pattern::kBroadcast;
    exchange_.output = in_place ? input : FreshVector({Zeros(results_[0].shape.Product(), input.dtype())});
    SPOOL_RETURN_IF_ERROR(input.status());
    SPOOL_RETURN_IF_ERROR(exchange_.output.status());
    if (const absl::Status done = connection_.Run(description_, exchange_); !done.ok())
      return Prefixed(ToString(origin_), done);

    input = {};
    Tensor whole = std::move(exchange_.output);
    if (mean_) whole /= connection_.size();
    whole = ToDevice(Cast(whole, results_[0].dtype), device);
    int64_t first = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t count = results_[i].shape.Product();
      values[i] = Reshape(Slice(whole, 0, first, first + count), results_[i].shape);
      first += count;
    }
    return absl::OkStatus();
  }

  Connection& connection_;
  Origin origin_;
  std::string description_;
  std::vector<TensorSpec> results_;
  bool mean_;
  Exchange exchange_;
};

// Gives the error, or an undefined tensor.
Tensor Launch(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  auto* connection = dyn_cast<Connection>(op.attr(attr::kRanks).get());
  if (connection == nullptr) {
    return ErrorTensor(
        op.Blame(Invalid("cannot run on ", op.device().name(), " among ", op.attr(attr::kRanks)->Describe())));
  }
  const bool sums = &op.def() == &ops::kAllReduce || &op.def() == &ops::kReduceScatter;
  const DType given = op.input(0).dtype();
  const DType carried = !sums ? given : SizeOf(given) == 1 ? DType::kI32 : Widened(given);
  TensorList parts;
  for (int i = 0; i < op.num_inputs(); ++i) parts.push_back(Cast(Reshape(op.input(i), op.input(i).size()), carried));
  Tensor flat = FreshVector(parts);
  if (CarriesError(flat)) return flat;

  PooledVector<TensorSpec> results(outputs.size());
  absl::Status status = op.InferOutputs(absl::MakeSpan(results));
  const Device device = flat.device();
  if (status.ok()) {
    status = connection->queue().Push(std::make_unique<CollectiveJob>(*connection, op, results, std::move(flat)),
                                      results, device, outputs);
  }
  return status.ok() ? Tensor() : ErrorTensor(op.Blame(status));
}

}  // namespace

void LaunchCollective(const AbstractOperation& op, absl::Span<Tensor> outputs) {
  if (const Tensor error = Launch(op, outputs); error.defined()) op.PassOn(error, outputs).IgnoreError();
}

}  // namespace spool::internal
