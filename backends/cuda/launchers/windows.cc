// Pooling and convolution. Without cuDNN, that is matrix products with the patches of a few examples at a time.
#include <spool/backends/cuda/kernels/windows.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/launchers/products.h>
#include <spool/ops/network/windows.h>

#include <algorithm>
#include <cmath>

namespace spool::internal::cuda {
namespace {

Geometry GeometryOf(const Call& call, const Shape& images, const Dims& kernel) {
  Windows windows;
  windows.Resolve(images, kernel, call.op().attrs()).IgnoreError();  // The shape rule has checked it.
  return {windows.axes, windows.input_size(), windows.output_size(), windows.taps()};
}

// The three ops relate x, the weight and y, and each computes one of them from the others.
class Convolution {
 public:
  Convolution(Job& job, const Call& call, const Array& x, const Array& weight, const Array& y)
      : job_(job),
        x_(x),
        y_(y),
        geometry_(GeometryOf(call, x.shape, weight.shape.From(2))),
        groups_(call.attr(attr::kGroups)),
        weight_(job.Dense(weight).Reshaped({groups_, weight.shape[0] / groups_, weight.shape[1] * geometry_.taps})),
        at_once_(std::clamp<int64_t>(kPatchElements / (groups_ * weight_.shape[2] * geometry_.windows), 1, x.shape[0])),
        // The patches of a gradient are summed, so they are not rounded to halves first.
        patches_(job.Scratch({call.Is(ops::kConvInputGrad) ? Widened(x.dtype) : x.dtype,
                              {groups_, weight_.shape[2], at_once_, geometry_.windows}})),
        by_filter_(job.Scratch({y.dtype, {y.shape[1], at_once_, geometry_.windows}})) {}

  void ComputeY() const {
    ForEachPart([&](const Part& part) {
      Patch(part, /*transposed=*/false);
      Multiply(job_, weight_, part.patches, part.products);
      job_.Copy(part.y_by_filter, part.y);
    });
  }

  void ComputeX() const {
    ForEachPart([&](const Part& part) {
      job_.Copy(part.y, part.y_by_filter);
      Multiply(job_, weight_.Transposed(), part.products, part.patches);
      Patch(part, /*transposed=*/true);
    });
  }

  void ComputeWeight() const {
    const Array sums = IsHalf(weight_.dtype) ? job_.Scratch({DType::kF32, weight_.shape}) : weight_;
    ForEachPart([&](const Part& part) {
      Patch(part, /*transposed=*/false);
      job_.Copy(part.y, part.y_by_filter);
      Multiply(job_, part.products, part.patches.Transposed(), sums, /*accumulate=*/part.first > 0);
    });
    if (IsHalf(weight_.dtype)) job_.Copy(sums, weight_);
  }

 private:
  static constexpr int64_t kPatchElements = 1 << 25;

  // Some of the examples.
  struct Part {
    int64_t first;
    Array x;
    Array y;
    // [groups, channels and taps, examples and windows].
    Array patches;
    // [groups, filters, examples and windows], and the same elements in the shape of y.
    Array products;
    Array y_by_filter;
  };

  template <class Visit>
  void ForEachPart(const Visit& visit) const {
    const Axes swapped = Axes{1, 0}.Then(Axes::Iota(y_.rank()).From(2));
    for (int64_t first = 0; first < x_.shape[0] && job_.ok(); first += at_once_) {
      const int64_t count = std::min(at_once_, x_.shape[0] - first);
      const Array y = y_.Slice(0, first, count);
      visit(Part{first, x_.Slice(0, first, count), y,
                 patches_.Reshaped({groups_, weight_.shape[2], count * geometry_.windows}),
                 by_filter_.Reshaped({groups_, weight_.shape[1], count * geometry_.windows}),
                 by_filter_.Reshaped(y.shape.Permuted(swapped)).Permuted(swapped)});
    }
  }

  void Patch(const Part& part, bool transposed) const {
    job_.Launch(PatchKernel(x_.dtype), Job::Threads((transposed ? part.x : part.patches).size()),
                {transposed, geometry_, part.x.shape[0], x_.shape[1], part.x, part.patches});
  }

  Job& job_;
  Array x_;
  Array y_;
  Geometry geometry_;
  int64_t groups_;
  // [groups, filters, channels and taps].
  Array weight_;
  int64_t at_once_;
  Array patches_;
  Array by_filter_;
};

bool HasChannelsLast(const Array& x) { return x.rank() > 2 && !x.dense() && OrderOf(x).back() == 1; }

// `arrays` are in the positions of a ConvCall.
bool TryCudnn(Job& job, const Call& call, ConvCall::Position result, std::array<Array, 3> arrays) {
  if (!job.gpu().libraries().Open(job, CudaLibrary::kCudnn).ok()) return false;
  const int rank = arrays[0].rank();
  const bool last = PrefersChannelsLast(job, arrays[0].dtype) || HasChannelsLast(arrays[result]);
  const Axes order = last ? ChannelsLast(rank) : Axes::Iota(rank);
  ConvCall conv{
      result, arrays[0].dtype == DType::kF32 && job.gpu().blas().allows_tf32(), {1, 1, 1}, {0, 0, 0}, {1, 1, 1}};
  std::ranges::copy(call.attr(attr::kStride), conv.stride.begin());
  std::ranges::copy(call.attr(attr::kPadding), conv.padding.begin());
  std::ranges::copy(call.attr(attr::kDilation), conv.dilation.begin());
  for (Array& array : arrays) {
    array = job.InOrder(array, order);
    if (rank > 3) continue;
    array.shape.push_back(1);
    array.strides = StridesIn(array.shape, last ? ChannelsLast(4) : Axes::Iota(4));
  }
  return job.gpu().libraries().Run(job, conv, arrays);
}

}  // namespace

bool PrefersChannelsLast(Job& job, DType dtype) {
  const bool on_tensor_cores = IsHalf(dtype) || (dtype == DType::kF32 && job.gpu().blas().allows_tf32());
  return on_tensor_cores && job.gpu().libraries().Open(job, CudaLibrary::kCudnn).ok();
}

Dims LayOutConv(Job& job, const AbstractOperation& op, const TensorSpec& result) {
  const bool last = PrefersChannelsLast(job, result.dtype) || HasChannelsLast(Array(op.input(0)));
  return last ? StridesIn(result.shape, ChannelsLast(result.shape.size())) : DenseStrides(result.shape);
}

void LaunchConv(Job& job, const Call& call) {
  const Array first = call.input(0);
  const Array second = call.input(1);
  const Array output = call.output();
  if (first.size() == 0 || second.size() == 0) return job.Zero(output);
  if (call.Is(ops::kConv)) {
    if (!TryCudnn(job, call, ConvCall::kY, {first, second, output}))
      Convolution(job, call, first, second, output).ComputeY();
  } else if (call.Is(ops::kConvInputGrad)) {
    if (!TryCudnn(job, call, ConvCall::kX, {output, second, first}))
      Convolution(job, call, output, second, first).ComputeX();
  } else if (!TryCudnn(job, call, ConvCall::kWeight, {first, output, second})) {
    const Array dense = output.dense() ? output : job.Scratch({output.dtype, output.shape});
    Convolution(job, call, first, dense, second).ComputeWeight();
    if (!output.dense()) job.Copy(dense, output);
  }
}

void LaunchPool(Job& job, const Call& call) {
  const PoolOp op = call.Is(ops::kMaxPool)       ? PoolOp::kMax
                    : call.Is(ops::kMaxPoolGrad) ? PoolOp::kMaxGrad
                    : call.Is(ops::kAvgPool)     ? PoolOp::kAverage
                                                 : PoolOp::kAverageGrad;
  const Array input = call.input(0);
  const Array output = call.output();
  const Dims& kernel = call.attr(attr::kKernelSize);
  const int channel_axis = output.rank() - kernel.size() - 1;
  const bool pools = op == PoolOp::kMax || op == PoolOp::kAverage;
  job.Launch(
      PoolKernel(output.dtype), Job::Threads(output.size()),
      {.op = op,
       .geometry = GeometryOf(call, (pools ? input : output).shape, kernel),
       .count_padding = call.attr(attr::kCountIncludePad),
       .lowest = IsFloating(input.dtype) ? Array(-INFINITY, input.dtype) : Array(MinInteger(input.dtype), input.dtype),
       .count = output.size(),
       .interleaved = OrderOf(output).back() == channel_axis ? output.shape[channel_axis] : 1,
       .input = input,
       .output = output,
       .places = op == PoolOp::kMax ? call.output(1) : (op == PoolOp::kMaxGrad ? call.input(1) : Array())});
}

}  // namespace spool::internal::cuda
