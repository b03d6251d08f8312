#include <spool/abstract/placement.h>
#include <spool/abstract/public_call.h>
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
  const absl::StatusOr<int64_t> seed = RandomInteger({}, 0, INT64_MAX, generator).Item<int64_t>();
  position_ = Variable(Constant<int64_t>({seed.value_or(0), 0, 0}));
  PublicCall call("nn::BatchStream");
  call.Check(seed.status());
  CheckColumns(call, columns, options.size);
  if (!call.failed() && batches_per_epoch() == 0) call.Refuse(examples_, " examples make no batch of ", options.size);
  error_ = call.error();
}

int64_t ExampleOrder::batches_per_epoch() const {
  return options_.size > 0 ? CountBatches(examples_, options_.size, options_.drop_last) : 0;
}

std::array<int64_t, 3> ExampleOrder::Position() const {
  std::array<int64_t, 3> position = {};
  position_.cell().CopyTo(absl::MakeSpan(position)).IgnoreError();  // It is on the host, and always has a value.
  return position;
}

Tensor ExampleOrder::NextIndices() {
  const DeviceScope on_host(Device::Cpu());
  PublicCall call("nn::BatchStream");
  call.Allow(error_);
  const auto [seed, epoch, first] = Position();
  if (first < 0 || first >= examples_)
    call.Refuse("its position, example ", first, ", is not among the ", examples_, " that it has");
  const int64_t end = call.failed() ? examples_ : first + std::min(options_.size, examples_ - first);
  const bool ends_epoch = call.failed() || examples_ - end < (options_.drop_last ? options_.size : 1);
  if (!call.failed() && (!order_.defined() || ordered_ != std::array{seed, epoch})) {
    Generator shuffler(0);
    call.Check(shuffler.state().Assign(Constant<int64_t>({seed, epoch})));
    order_ = RandomPermutation(examples_, shuffler);
    ordered_ = {seed, epoch};
  }
  call.Check(position_.Assign(Constant<int64_t>({seed, epoch + (ends_epoch ? 1 : 0), ends_epoch ? 0 : end})));
  return call.failed() ? call.error() : Slice(order_, 0, first, end);
}

Tensor ExampleOrder::Cut(const Tensor& column, const Tensor& indices) {
  return CarriesError(indices) ? indices : Take(column, ToDevice(indices, column.device()));
}

}  // namespace spool::internal
