#include <spool/base/message.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/windows.h>

namespace spool::internal {

absl::Status CheckWindowOption(const char* name, const Dims& values, int count, int64_t least) {
  // Keeps the arithmetic on positions far from overflow.
  constexpr int64_t kMost = int64_t{1} << 30;
  if (values.size() != count) return Invalid("the ", name, " ", values, " does not fit ", count, " spatial axes");
  for (const int64_t value : values) {
    if (value < least || value > kMost) {
      return Invalid("the ", name, " ", values, " must be between ", least, " and ", kMost);
    }
  }
  return absl::OkStatus();
}

absl::Status Windows::Resolve(const Shape& input, const Dims& kernel, Attrs attrs) {
  const int count = kernel.size();
  if (count < 1 || count > kMaxSpatialAxes || count > input.size()) {
    return Invalid("a window of ", kernel, " needs 1 to 3 axes to slide over in ", input);
  }
  const Dims dilation = attrs.Find(attr::kDilation) != nullptr ? attrs[attr::kDilation] : Dims::Filled(count, 1);
  SPOOL_RETURN_IF_ERROR(CheckWindowOption("kernel size", kernel, count, 1));
  SPOOL_RETURN_IF_ERROR(CheckShape(kernel));
  SPOOL_RETURN_IF_ERROR(CheckWindowOption("stride", attrs[attr::kStride], count, 1));
  SPOOL_RETURN_IF_ERROR(CheckWindowOption("padding", attrs[attr::kPadding], count, 0));
  SPOOL_RETURN_IF_ERROR(CheckWindowOption("dilation", dilation, count, 1));
  output = {};
  for (int i = 0; i < count; ++i) {
    WindowAxis& axis = axes[kMaxSpatialAxes - count + i];
    axis = {input[input.size() - count + i], kernel[i], attrs[attr::kStride][i], attrs[attr::kPadding][i], dilation[i]};
    const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
    const int64_t slack = axis.input + 2 * axis.padding - reach + (attrs[attr::kCeilMode] ? axis.stride - 1 : 0);
    if (slack < 0 || axis.input == 0) {
      return Invalid("a window that spans ", reach, " does not fit in a spatial size of ", axis.input,
                     " with a padding of ", axis.padding);
    }
    axis.output = slack / axis.stride + 1;
    // Rounding up must not add a window that starts past the input.
    if (attrs[attr::kCeilMode] && axis.Source(axis.output - 1, 0) >= axis.input) --axis.output;
    output.push_back(axis.output);
  }
  return absl::OkStatus();
}

Dims ForEachSpatialAxis(const Dims& option, int count) {
  return option.size() == 1 ? Dims::Filled(count, option[0]) : option;
}

}  // namespace spool::internal
