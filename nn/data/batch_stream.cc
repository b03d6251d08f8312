#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/nn/batch_stream.h>
#include <spool/nn/batches.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/index.h>
#include <spool/ops/slice.h>

namespace spool::internal {

ExampleOrder::ExampleOrder(absl::Span<const Tensor> columns, Generator& generator,
                           const nn::BatchStreamOptions& options)
    : options_(options), examples_(columns[0].dim(0)) {
  // The host reads the position for every batch.
  const DeviceScope on_host(Device::Cpu());
  const absl::StatusOr<int64_t> seed =
      Broadcast(RandomInteger({}, 0, INT64_MAX, generator), options.ranks).Item<int64_t>();
  position_ = Variable(Constant<int64_t>({seed.value_or(0), 0, 0}));
  PublicCall call("nn::BatchStream");
  call.Check(seed.status());
  CheckColumns(call, columns, options.size);
  if (!call.failed() && batches_per_epoch() == 0) call.Refuse(examples_, " examples make no batch of ", options.size);
  error_ = call.error();
  if (options.prefetch) prefetcher_ = std::make_shared<AsyncContext>();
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
    const Tensor cut = Take(column, Shard(ToDevice(indices, column.device()), options_.ranks));
    batch.push_back(options_.device ? ToDevice(cut, options_.device) : cut);
  }
  return batch;
}

void ExampleOrder::Next(absl::Span<const Tensor> columns, absl::Span<Tensor> batch) {
  const DeviceScope on_host(Device::Cpu());
  PublicCall call("nn::BatchStream");
  call.Allow(error_);
  const Place here = Position();
  const auto [seed, epoch, first] = here;
  if (first < 0 || first >= examples_)
    call.Refuse("its position, example ", first, ", is not among the ", examples_, " that it has");
  const bool ends_epoch = call.failed() || examples_ - EndOf(first) < (options_.drop_last ? options_.size : 1);
  const Place next = ends_epoch ? Place{seed, epoch + 1, 0} : Place{seed, epoch, EndOf(first)};
  call.Check(position_.Assign(Constant<int64_t>(next)));
  if (call.failed()) return void(std::ranges::fill(batch, call.error()));

  std::ranges::move(!ahead_.empty() && ahead_at_ == here ? std::move(ahead_) : BatchAt(here, columns), batch.begin());
  ahead_.clear();
  // Under a transform, that transform has to see the ops.
  if (prefetcher_ == nullptr || isa<DecoratorContext>(&CurrentContext())) return;
  const ContextScope ahead(*prefetcher_);
  ahead_ = BatchAt(ahead_at_ = next, columns);
}

}  // namespace spool::internal
