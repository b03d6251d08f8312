#include <spool/abstract/public_call.h>
#include <spool/nn/layers.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/windows.h>

#include <cmath>

namespace spool::nn {
namespace {

using internal::PublicCall;

// Draws a weight [out, ...] and a bias [out] from within 1 / sqrt(the inputs of one unit) of zero.
template <class Layer, class Options>
void Initialise(Layer& layer, const Shape& shape, Generator& generator, const Options& options) {
  const int64_t fan_in = shape.From(1).Product();
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  const UniformOptions range{.low = -bound, .high = bound, .dtype = options.dtype};
  layer.weight = Variable(RandomUniform(shape, generator, range));
  if (options.bias && !CarriesError(layer.weight.cell())) {
    layer.bias = Variable(RandomUniform(shape[0], generator, range));
  }
}

Tensor ReadIfDefined(const Variable& variable) { return variable.defined() ? variable.Read() : Tensor(); }

}  // namespace

Linear::Linear(int64_t in, int64_t out, Generator& generator, const LinearOptions& options) {
  const PublicCall call("nn::Linear");
  Initialise(*this, {out, in}, generator, options);
}

Tensor Linear::operator()(const Tensor& x) const { return spool::Linear(x, weight, ReadIfDefined(bias)); }

void Linear::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Conv2d::Conv2d(int64_t in, int64_t out, const Dims& kernel_size, Generator& generator, const Conv2dOptions& options)
    : geometry{.stride = options.stride,
               .padding = options.padding,
               .dilation = options.dilation,
               .groups = options.groups} {
  PublicCall call("nn::Conv2d");
  const Dims kernel = internal::ForEachSpatialAxis(kernel_size, 2);
  if (kernel.size() != 2 || kernel[0] < 1 || kernel[1] < 1) {
    weight = Variable(call.Refuse("the kernel size ", kernel_size, " must be one or two positive numbers"));
  } else if (options.groups < 1 || in % options.groups != 0 || out % options.groups != 0) {
    weight = Variable(call.Refuse(in, " and ", out, " channels do not both divide into ", options.groups, " groups"));
  } else {
    Initialise(*this, Shape{out, in / options.groups}.Then(kernel), generator, options);
  }
}

Tensor Conv2d::operator()(const Tensor& x) const { return Conv(x, weight, ReadIfDefined(bias), geometry); }

void Conv2d::Visit(Visitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Tensor Dropout::operator()(const Tensor& x) const {
  Generator same_stream = generator;
  return training.Get() ? spool::Dropout(x, rate, same_stream) : x;
}

Tensor Flatten::operator()(const Tensor& x) const { return spool::Flatten(x, 1); }

}  // namespace spool::nn
