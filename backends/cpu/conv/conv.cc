// Convolution and its two gradients: their sizes, their layouts, and which method computes each.
#include <spool/backends/cpu/conv/convolution.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

// So many groups fill most of a vector on any instruction set.
constexpr int64_t kManyGroups = 8;

// All but its stencil. The shape rule has checked the arguments.
Convolution SizesOf(const Shape& x, const Shape& weight, Attrs attrs, bool transposed, Windows& windows) {
  windows.Resolve(x, weight.From(2), attrs).IgnoreError();
  const int64_t groups = attrs[attr::kGroups];
  Convolution conv{
      {}, x[0], groups, weight[1], weight[0] / groups, windows.taps(), windows.taps(), weight[1] * windows.taps()};
  conv.pointwise = std::ranges::all_of(
      windows.axes, [](const WindowAxis& axis) { return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0; });
  conv.three_by_three =
      conv.taps == 9 &&
      std::all_of(windows.axes.begin() + 1, windows.axes.end(),
                  [](const WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; }) &&
      windows.axes[0].padding == 0;
  conv.unit_stride = std::ranges::all_of(windows.axes, [](const WindowAxis& axis) { return axis.stride == 1; });
  conv.transposed = transposed;
  std::ranges::transform(windows.axes, conv.along.begin(), [&](const WindowAxis& axis) {
    return transposed ? Convolution::Axis{axis.output, axis.input, 2 - axis.padding}
                      : Convolution::Axis{axis.input, axis.output, axis.padding};
  });
  if (transposed) {
    std::swap(conv.sources, conv.results);
    std::swap(conv.source_step, conv.result_step);
  }
  return conv;
}

template <class Kernel>
absl::Status WithConvolution(const CpuKernelCall& call, const Shape& x, const Shape& weight, bool transposed,
                             const Kernel& kernel) {
  Windows windows;
  Convolution conv = SizesOf(x, weight, call.attrs(), transposed, windows);
  if (conv.images == 0) {
    std::memset(call.output().data(), 0, call.output().size() * SizeOf(call.output().dtype()));
    return absl::OkStatus();
  }
  SPOOL_RETURN_IF_ERROR(conv.stencil.Build(windows, transposed));
  return WithFloatType(call.output().dtype(), [&](auto zero) { return kernel(zero, conv); });
}

// Where a window is one pixel, all the images together are a matrix as they lie.
template <class T>
absl::Status ConvolvePixels(const CpuKernelCall& call, const Convolution& conv, const ConvOperands<T>& operands) {
  return Multiply<T>(call.device(), {.m = conv.images * conv.stencil.pixels(),
                                     .n = conv.results,
                                     .k = conv.sources,
                                     .a = {call.in<T>(0), conv.sources, 1},
                                     .b = {operands.weights, conv.source_step, conv.result_step},
                                     .c = call.out<T>(),
                                     .c_stride = conv.results,
                                     .bias = operands.bias,
                                     .activation = operands.activation});
}

template <class T>
absl::Status Convolve(const CpuKernelCall& call, const Convolution& conv) {
  if (SuitsPlanes(call, conv)) return ConvolvePlanes<T>(call, conv);
  if (SuitsLanes(conv)) return ConvolveInLanes<T>(call, conv);
  ConvOperands<T> operands(call);
  if (conv.pointwise && conv.groups == 1 && call.num_inputs() <= 3) return ConvolvePixels(call, conv, operands);
  if (SuitsWinograd(conv)) {
    if (const absl::StatusOr<bool> done = ConvolveWinograd(call, conv, operands); done.value_or(true))
      return done.status();
    operands.packed = nullptr;
  }
  return ConvolveDirectly(call, conv, operands);
}

template <class T>
absl::Status ConvWeightGrad(const CpuKernelCall& call, const Convolution& conv) {
  if (SuitsLanes(conv)) return WeightGradInLanes<T>(call, conv);
  if (SuitsWinograd(conv)) {
    if (const absl::StatusOr<bool> done = WinogradWeightGrad<T>(call, conv); done.value_or(true)) return done.status();
  }
  // Threads share only the result of a matrix product, so that must be large beside its operands.
  const Stencil& stencil = conv.stencil;
  const int64_t pixels = conv.images * stencil.pixels();
  if (conv.taps > 1 || stencil.pads() || conv.groups > 1 ||
      conv.sources * conv.results < std::max<int64_t>(4096, pixels))
    return DirectWeightGrad<T>(call, conv);
  // With a stride, the pixels that count are gathered first.
  const Scratch<T> gathered(call.device(), 1, conv.pointwise ? 0 : pixels * conv.sources);
  SPOOL_RETURN_IF_ERROR(gathered.status());
  call.device().ParallelFor(conv.pointwise ? 0 : pixels, conv.sources, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t source = i / stencil.pixels() * stencil.source_size + stencil.origins[i % stencil.pixels()];
      std::copy_n(call.in<T>(0) + source * conv.sources, conv.sources, gathered[0] + i * conv.sources);
    }
  });
  return Multiply<T>(call.device(), {.m = conv.results,
                                     .n = conv.sources,
                                     .k = pixels,
                                     .a = {call.in<T>(1), 1, conv.results},
                                     .b = {conv.pointwise ? call.in<T>(0) : gathered[0], conv.sources, 1},
                                     .c = call.out<T>(),
                                     .c_stride = conv.sources});
}

absl::Status ConvolveEitherWay(const CpuKernelCall& call, const Shape& x, bool transposed) {
  return WithConvolution(call, x, call.input(1).shape(), transposed,
                         [&]<class T>(T, const Convolution& conv) { return Convolve<T>(call, conv); });
}

absl::Status PackFiltersKernel(const CpuKernelCall& call) {
  const auto pack = [&]<class T>(T, const Convolution& conv) {
    (SuitsWinograd(conv) ? PackFilterTerms<T> : PackWeightPanels<T>)(call.device(), conv, ConvOperands<T>(call),
                                                                     call.out<T>());
    return absl::OkStatus();
  };
  return WithConvolution(call, call.attr(attr::kShape), call.input(1).shape(), /*transposed=*/false, pack);
}

// A depthwise convolution is as quick in either order, so it leaves a row-major image so.
Axes OrderOfImages(CpuKernelCall::Arrays inputs, Attrs attrs, const Shape& result) {
  const int64_t groups = attrs[attr::kGroups];
  const bool stays = inputs[0]->shape()[1] == groups && inputs[0]->dense() &&
                     (groups >= kManyGroups ||
                      (groups > 1 && inputs[1]->shape().First(2).Product() == groups && inputs[1]->shape()[1] == 1));
  return stays ? Axes::Iota(result.size()) : ChannelsLast(result.size());
}

constexpr CpuKernel kFoldedConvKernel{.run = ConvKernel, .layout = &kConvLayout};
constexpr CpuKernel kPackFiltersKernel{.run = PackFiltersKernel};

}  // namespace

constinit const KernelLayout kConvLayout{.order = OrderOfImages, .inputs = 1 | 16, .reorders = true};
constinit const KernelLayout kConvWeightGradLayout{.order = OrderOfImages, .inputs = 3, .results = 0, .reorders = true};

constinit const OpDef kFoldedConv{.name = "Conv", .cpu_kernel = &kFoldedConvKernel};
constinit const OpDef kPackFilters{.name = "Conv", .cpu_kernel = &kPackFiltersKernel};

bool SuitsLanes(const Convolution& conv) {
  if (conv.groups < kManyGroups) return conv.groups > 1 && conv.sources == 1 && conv.results == 1;
  return conv.sources == 1 || (conv.results < 8 && conv.sources <= 16);
}

int64_t SizeOfPackedFilters(const Shape& x, const Shape& weight, Attrs attrs, int64_t panel_columns) {
  Windows windows;
  const Convolution conv = SizesOf(x, weight, attrs, /*transposed=*/false, windows);
  if (SuitsLanes(conv)) return 0;
  return (SuitsWinograd(conv) ? SizeOfFilterTerms : SizeOfWeightPanels)(conv, panel_columns);
}

absl::Status ConvKernel(const CpuKernelCall& call) {
  return ConvolveEitherWay(call, call.input(0).shape(), /*transposed=*/false);
}

absl::Status ConvInputGradKernel(const CpuKernelCall& call) {
  const Shape& weight = call.input(1).shape();
  const int64_t channels = weight[1];
  const bool scatters = call.attr(attr::kGroups) < kManyGroups && channels <= 4 &&
                        2 * channels * SizeOf(call.output().dtype()) <= call.device().simd().vector_bytes &&
                        weight[0] / call.attr(attr::kGroups) >= 4 * channels &&
                        call.input(1).size() > weight[0] * channels;
  if (!scatters) return ConvolveEitherWay(call, call.output().shape(), /*transposed=*/true);
  return WithConvolution(call, call.output().shape(), weight, /*transposed=*/false,
                         [&]<class T>(T, const Convolution& forward) { return ScatterInputGrad<T>(call, forward); });
}

absl::Status ConvWeightGradKernel(const CpuKernelCall& call) {
  return WithConvolution(call, call.input(0).shape(), call.output().shape(), /*transposed=*/false,
                         [&]<class T>(T, const Convolution& conv) { return ConvWeightGrad<T>(call, conv); });
}

}  // namespace spool::internal
