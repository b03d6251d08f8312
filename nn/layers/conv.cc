#include <spool/nn/conv.h>
#include <spool/nn/layers/initialise.h>
#include <spool/nn/layers/layer_scope.h>
#include <spool/ops/network/windows.h>

namespace spool::nn {
namespace {

using internal::PublicCall;

// The weight is [first, second / groups, kernel...].
template <class Layer, class Options>
void InitialiseConv(const char* name, Layer& layer, int axes, int64_t first, int64_t second, int64_t out,
                    const Dims& kernel_size, Generator& generator, const Options& options) {
  PublicCall call(name);
  const Dims kernel = internal::ForEachSpatialAxis(kernel_size, axes);
  call.Check(internal::CheckWindowOption("kernel size", kernel, axes, 1));
  if (options.groups < 1 || first % options.groups != 0 || second % options.groups != 0) {
    call.Refuse(first + second - out, " and ", out, " channels do not both divide into ", options.groups, " groups");
  }
  const Shape shape = call.failed() ? Shape(0) : Shape{first, second / options.groups}.Then(kernel);
  const double bound = internal::BoundFor(shape.From(1).Product());
  layer.weight = UniformVariable(call, shape, bound, generator, options.dtype);
  if (options.bias) layer.bias = UniformVariable(call, out, bound, generator, options.dtype);
}

}  // namespace

Conv::Conv(int spatial_axes, int64_t in, int64_t out, const Dims& kernel_size, Generator& generator,
           const ConvOptions& options)
    : geometry{options.stride, options.padding, options.dilation, options.groups, options.same_padding} {
  InitialiseConv("nn::Conv", *this, spatial_axes, out, in, out, kernel_size, generator, options);
}

Tensor Conv::operator()(const Tensor& x) const {
  const internal::LayerScope layer(weight);
  return spool::Conv(x, weight, internal::ReadIfDefined(bias), geometry);
}

void Conv::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

ConvTranspose::ConvTranspose(int spatial_axes, int64_t in, int64_t out, const Dims& kernel_size, Generator& generator,
                             const ConvTransposeOptions& options)
    : geometry{options.stride, options.padding, options.dilation, options.groups, options.output_padding} {
  InitialiseConv("nn::ConvTranspose", *this, spatial_axes, in, out, out, kernel_size, generator, options);
}

Tensor ConvTranspose::operator()(const Tensor& x) const {
  const internal::LayerScope layer(weight);
  return spool::ConvTranspose(x, weight, internal::ReadIfDefined(bias), geometry);
}

void ConvTranspose::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

}  // namespace spool::nn
