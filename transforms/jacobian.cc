#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/transforms/jacobian.h>
#include <spool/transforms/vmap.h>

namespace spool::internal {
namespace {

// The unit vectors of the space of all the elements of some tensors, one for each example of a batch.
class Basis {
 public:
  Basis(const char* function, absl::Span<const Tensor> tensors) {
    PublicCall call(function);
    for (const Tensor& tensor : tensors) starts_.push_back(starts_.back() + tensor.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      const TensorDeviceScope placed(tensors[i]);
      if (IsComplex(tensors[i].dtype())) {
        call.Refuse("each element of ", tensors[i], " has two directions; use ViewAsReal and ViewAsComplex");
      }
      vectors_.push_back(call.failed() ? call.error()
                                       : Cast(PartOfOnes(starts_[i], tensors[i].shape()), tensors[i].dtype()));
    }
  }

  int64_t size() const { return starts_.back(); }
  // One batch for each tensor.
  const TensorList& vectors() const { return vectors_; }
  // The entries along `axis` of a batch that belong to the elements of tensor `i`.
  Tensor PartFor(size_t i, const Tensor& batch, int64_t axis) const {
    return starts_.size() == 2 ? batch : Slice(batch, axis, starts_[i], starts_[i + 1]);
  }

 private:
  // The part of each vector that belongs to a tensor of this shape, whose first element is at `start`.
  Tensor PartOfOnes(int64_t start, const Shape& shape) const {
    // The ops would cost a small Jacobian more than its own arithmetic.
    constexpr int64_t kSmall = 32;
    const int64_t count = shape.Product();
    if (size() > kSmall || count < 0)
      return Reshape(Unsqueeze(Arange(size()), 1) == Arange(count) + start, Shape(size()).Then(shape));
    PooledVector<double> ones(size() * count);
    for (int64_t i = 0; i < count; ++i) ones[(start + i) * count + i] = 1;
    return Constant(absl::MakeConstSpan(ones), Shape(size()).Then(shape));
  }

  PooledVector<int64_t> starts_ = {0};
  TensorList vectors_;
};

}  // namespace

TensorList JacobianBlocks(const char* function, FlatFunction f, absl::Span<const Tensor> inputs,
                          const JacobianOptions& options) {
  const bool forward = options.mode == JacobianMode::kForward;
  TensorList outputs;
  Recording recording(function, {.registry = options.registry}, {.persistent = true});
  if (!forward) {
    TensorList watched(inputs.begin(), inputs.end());
    recording.Watch(watched);
    outputs = recording.Run([&] { return f(absl::MakeSpan(watched)); });
  }
  const Basis basis(function, forward ? inputs : outputs);
  const auto derivative_along = [&](absl::Span<Tensor> unit) {
    if (!forward) return recording.PullBack(outputs, unit);
    auto both = FlatJvp(function, f, inputs, unit, {.registry = options.registry});
    outputs = std::move(both.value);
    return std::move(both.tangent);
  };
  // All the columns must belong to one function, so they share its random draws.
  const TensorList batches = FlatVmap(function, derivative_along, basis.vectors(),
                                      {.out_axes = forward ? -1 : 0, .size = basis.size(), .same_draws = true});

  const PublicCall call(function);
  TensorList blocks;
  for (size_t o = 0; o < outputs.size(); ++o) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor block = forward ? basis.PartFor(i, batches[o], -1) : basis.PartFor(o, batches[i], 0);
      blocks.push_back(Reshape(block, outputs[o].shape().Then(inputs[i].shape())));
    }
  }
  return blocks;
}

}  // namespace spool::internal
