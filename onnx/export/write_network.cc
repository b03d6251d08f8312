// Products and windows.
#include <spool/onnx/export/writer.h>
#include <spool/onnx/format/refusal.h>
#include <spool/ops/attributes.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/network/windows.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal::onnx {
namespace {

// The windows of a node over `input`.
class Sliding {
 public:
  Sliding(const NodeCall& call, const Shape& input, const Dims& kernel) {
    Windows windows;
    Require(windows.Resolve(input, kernel, Attrs(call.node.attrs)));
    axes_.assign(windows.axes.end() - kernel.size(), windows.axes.end());
  }

  const std::vector<WindowAxis>& axes() const { return axes_; }

  // The padding at the end is just what the last window reaches, so that no runtime has to round.
  WrittenAttributes Attributes(bool dilated, bool transposed) const {
    Integers pads = Each(&WindowAxis::padding);
    Integers unreached;
    for (const WindowAxis& axis : axes_) {
      const int64_t overhang = axis.Source(axis.output - 1, axis.kernel - 1) + 1 - axis.input;
      pads.push_back(std::max<int64_t>(overhang, 0));
      unreached.push_back(std::max<int64_t>(-overhang, 0));
    }
    WrittenAttributes attributes = {
        {"kernel_shape", Each(&WindowAxis::kernel)}, {"strides", Each(&WindowAxis::stride)}, {"pads", pads}};
    if (dilated) attributes.push_back({"dilations", Each(&WindowAxis::dilation)});
    if (transposed) attributes.push_back({"output_padding", unreached});
    return attributes;
  }

  Integers Each(int64_t WindowAxis::*member) const {
    Integers values;
    for (const WindowAxis& axis : axes_) values.push_back(axis.*member);
    return values;
  }

 private:
  std::vector<WindowAxis> axes_;
};

Names WriteConv(const NodeCall& call) {
  const bool transposed = call.node.op == &ops::kConvInputGrad;
  WrittenAttributes attributes =
      Sliding(call, transposed ? call.out_shape() : call.in_shape(0), call.in_shape(1).From(2))
          .Attributes(/*dilated=*/true, transposed);
  attributes.push_back({"group", call.attr(attr::kGroups)});
  return {call.write(transposed ? "ConvTranspose" : "Conv", call.in, attributes)};
}

// A convolution of x by y, where the batch and the channels trade places, and so do the stride and the dilation.
Names WriteConvWeightGrad(const NodeCall& call) {
  Writer& write = call.write;
  const Shape& x = call.in_shape(0);
  const Shape& weight = call.out_shape();
  const int64_t groups = call.attr(attr::kGroups);
  const Sliding sliding(call, x, weight.From(2));
  const auto swapped = [&](const std::string& value, int rank, int64_t axis) {
    return write("Transpose", {value}, {{"perm", AsIntegers(Axes::Iota(rank).With(0, axis).With(axis, 0))}});
  };
  const std::string grouped = write.Reshape(call.in[0], Shape({x[0], groups, weight[1]}).Then(x.From(2)));
  const std::string images =
      write.Reshape(swapped(grouped, x.size() + 1, 2), Shape({weight[1], groups * x[0]}).Then(x.From(2)));
  const Integers padding = sliding.Each(&WindowAxis::padding);
  Integers pads = padding;
  pads.insert(pads.end(), padding.begin(), padding.end());
  const std::string sums = write("Conv", {images, swapped(call.in[1], x.size(), 1)},
                                 {{"strides", sliding.Each(&WindowAxis::dilation)},
                                  {"dilations", sliding.Each(&WindowAxis::stride)},
                                  {"pads", pads},
                                  {"group", groups}});
  return {write("Slice", {swapped(sums, x.size(), 1), write.Vector(Integers(weight.size(), 0)),
                          write.Vector(AsIntegers(weight))})};
}

// As [planes, 1, spatial...].
std::string AsPlanes(const NodeCall& call) {
  const Shape& shape = call.in_shape(0);
  const int leading = shape.size() - call.attr(attr::kKernelSize).size();
  return call.write.Reshape(call.in[0], Shape({shape.First(leading).Product(), 1}).Then(shape.From(leading)));
}

std::string AsImages(const NodeCall& call) {
  return call.in_shape(0).size() == call.attr(attr::kKernelSize).size() + 2 ? call.in[0] : AsPlanes(call);
}

Names WriteMaxPool(const NodeCall& call) {
  Writer& write = call.write;
  const Shape& x = call.in_shape(0);
  const Dims& kernel = call.attr(attr::kKernelSize);
  // ONNX pools no i32.
  const DType dtype = IsFloating(call.dtype) ? call.dtype : DType::kF64;
  Names results = write.Node("MaxPool", {write.Cast(AsImages(call), call.dtype, dtype)}, call.uses_last ? 2 : 1,
                             Sliding(call, x, kernel).Attributes(/*dilated=*/true, /*transposed=*/false));
  results[0] = write.Cast(results[0], dtype, call.dtype);
  if (call.uses_last) results[1] = write("Mod", {results[1], write.Index(x.From(x.size() - kernel.size()).Product())});
  for (std::string& result : results) result = write.Reshape(result, call.out_shape());
  return results;
}

// `x`, times the size of the kernel over the count of the elements in each window.
std::string OverCounts(const NodeCall& call, const Sliding& sliding, std::string x) {
  int64_t later = std::ssize(sliding.axes());
  for (const WindowAxis& axis : sliding.axes()) {
    std::vector<double> factors;
    for (int64_t position = 0; position < axis.output; ++position) {
      const WindowReach reach(axis, position);
      const int64_t count = call.attr(attr::kCountIncludePad) ? reach.padded_count : reach.count;
      factors.push_back(static_cast<double>(axis.kernel) / static_cast<double>(count));
    }
    const Shape shape = Shape(axis.output).Then(Shape::Filled(static_cast<int>(--later), 1));
    if (std::ranges::count(factors, 1) < axis.output)
      x = call.write("Mul", {x, call.write.Constant(Cast(Constant(absl::MakeConstSpan(factors), shape), call.dtype))});
  }
  return x;
}

Names WriteAvgPool(const NodeCall& call) {
  const Sliding sliding(call, call.in_shape(0), call.attr(attr::kKernelSize));
  WrittenAttributes attributes = sliding.Attributes(/*dilated=*/false, /*transposed=*/false);
  attributes.push_back({"count_include_pad", 1});
  const std::string means = call.write("AveragePool", {AsImages(call)}, attributes);
  return {call.write.Reshape(OverCounts(call, sliding, means), call.out_shape())};
}

Names WriteAvgPoolGrad(const NodeCall& call) {
  Writer& write = call.write;
  const Dims& kernel = call.attr(attr::kKernelSize);
  const Sliding sliding(call, call.out_shape(), kernel);
  const Tensor shares = Full(Shape({1, 1}).Then(kernel), 1 / static_cast<double>(kernel.Product()), call.dtype);
  return {write.Reshape(write("ConvTranspose", {OverCounts(call, sliding, AsPlanes(call)), write.Constant(shares)},
                              sliding.Attributes(/*dilated=*/false, /*transposed=*/true)),
                        call.out_shape())};
}

constexpr NodeWriter kNetworkWriters[] = {{&ops::kMatMul, WriteNamesake},
                                          {&ops::kSoftmax, WriteNamesake},
                                          {&ops::kLogSoftmax, WriteNamesake},
                                          {&ops::kLinear,
                                           [](const NodeCall& call) -> Names {
                                             return {call.write("Gemm", call.in, {{"transB", 1}})};
                                           }},
                                          {&ops::kConv, WriteConv},
                                          {&ops::kConvInputGrad, WriteConv},
                                          {&ops::kConvWeightGrad, WriteConvWeightGrad},
                                          {&ops::kMaxPool, WriteMaxPool},
                                          {&ops::kAvgPool, WriteAvgPool},
                                          {&ops::kAvgPoolGrad, WriteAvgPoolGrad}};

}  // namespace

absl::Span<const NodeWriter> NetworkWriters() { return kNetworkWriters; }

}  // namespace spool::internal::onnx
