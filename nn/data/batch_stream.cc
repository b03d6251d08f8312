#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/graph/trace/tracer.h>
#include <spool/nn/batch_stream.h>
#include <spool/nn/batches.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool::internal {

ExampleOrder::ExampleOrder(absl::Span<const Tensor> columns, Generator& generator,
                           const nn::BatchStreamOptions& options)
    : options_(options), examples_(columns[0].dim(0)) {
  // The host reads the position for every batch.
  const DeviceScope on_host(Device::Cpu());
  const absl::StatusOr<int64_t> seed =
      Broadcast(RandomInteger({}, 0, INT64_MAX, generator), options.ranks).Item<int64_t>();
  position_ = Variable(Constant<int64_t>({seed.value_or(0), 0, 0}));
  saved_examples_ = Variable(Scalar(examples_));
  PublicCall call("nn::BatchStream");
  call.Check(seed.status());
  CheckColumns(call, columns, options.size);
  if (!call.failed() && batches_per_epoch() == 0) call.Refuse(examples_, " examples make no batch of ", options.size);
  error_ = call.error();
  if (options.prefetch) prefetcher_ = std::make_shared<AsyncContext>();
}

void ExampleOrder::Visit(nn::Visitor& visit) {
  visit.Buffer("position", position_);
  visit.State("examples", saved_examples_, {.kind = StateRole::kSize, .listed = false});
}

int64_t ExampleOrder::batches_per_epoch() const {
  return options_.size > 0 ? CountBatches(examples_, options_.size, options_.drop_last) : 0;
}

ExampleOrder::Place ExampleOrder::Position() const {
  Place position = {};
  position_.cell().CopyTo(absl::MakeSpan(position)).IgnoreError();  // It is on the host, and always has a value.
  return position;
}

TensorList ExampleOrder::BatchAt(const Place& place, absl::Span<const Tensor> columns) {
  const auto [seed, epoch, first] = place;
  if (!order_.defined() || ordered_ != std::array{seed, epoch}) {
    Generator shuffler(0);
    const absl::Status seeded = shuffler.state().Assign(Constant<int64_t>({seed, epoch}));
    order_ = seeded.ok() ? RandomPermutation(examples_, shuffler) : MakeTensor<ErrorHandle>(seeded, /*seen=*/false);
    ordered_ = {seed, epoch};
  }
  const Tensor indices = Slice(order_, 0, first, EndOf(first));
  TensorList batch;
  for (const Tensor& column : columns) {
    const Tensor all = ToDevice(indices, column.device());
    const Tensor cut =
        Take(column, options_.ranks.size() > 1 && !CarriesError(all) ? options_.ranks.ranks()->shares().Cut(all) : all);
    batch.push_back(options_.device ? ToDevice(cut, options_.device) : cut);
  }
  return batch;
}

TensorList ExampleOrder::TakeBatch(const Place& place, absl::Span<const Tensor> columns) {
  TensorList ahead = std::exchange(ahead_, {});
  // What failed ahead of time may succeed now. Each error counts as seen.
  if (std::ranges::count(ahead, false, &Tensor::ok) > 0) {
    ahead.clear();
    order_ = {};
    prefetcher_->Wait().IgnoreError();
    prefetcher_->ClearError();
  }
  return !ahead.empty() && ahead_at_ == place ? std::move(ahead) : BatchAt(place, columns);
}

void ExampleOrder::Next(absl::Span<const Tensor> columns, absl::Span<Tensor> batch) {
  const DeviceScope on_host(Device::Cpu());
  PublicCall call("nn::BatchStream");
  if (Tracing()) {
    return void(std::ranges::fill(batch, call.Refuse("Next cannot be traced, since every run would get the same batch; "
                                                     "call it outside, and pass the batch in")));
  }
  call.Allow(error_);
  const Place here = Position();
  const auto [seed, epoch, first] = here;
  if (first < 0 || first >= examples_)
    call.Refuse("its position, example ", first, ", is not among the ", examples_, " that it has");
  const bool ends_epoch = call.failed() || examples_ - EndOf(first) < (options_.drop_last ? options_.size : 1);
  const Place next = ends_epoch ? Place{seed, epoch + 1, 0} : Place{seed, epoch, EndOf(first)};
  const TensorList taken = call.failed() ? TensorList() : TakeBatch(here, columns);
  for (const Tensor& column : taken) call.Require(AnySizes{column});
  if (!call.failed() && options_.ranks.size() > 1)
    call.Allow(options_.ranks.ranks()->shares().Note(EndOf(first) - first));
  const absl::Status error = call.failed() ? cast<ErrorHandle>(call.error().handle())->error() : absl::OkStatus();
  // An error that will not pass must not keep a loop over the epochs from ending.
  if (!absl::IsResourceExhausted(error) && !absl::IsCancelled(error)) {
    const TensorDeviceScope placed(position_.cell());
    call.Check(position_.Assign(Constant<int64_t>(next)));
  }
  if (call.failed()) {
    order_ = {};
    return void(std::ranges::fill(batch, call.error()));
  }

  std::ranges::copy(taken, batch.begin());
  // Under a transform, that transform has to see the ops.
  if (prefetcher_ == nullptr || isa<DecoratorContext>(&CurrentContext())) return;
  const ContextScope ahead(*prefetcher_);
  ahead_ = BatchAt(ahead_at_ = next, columns);
}

}  // namespace spool::internal
