// Writes tensors as text.
#include <spool/abstract/tensor.h>
#include <spool/abstract/tensors/convert.h>
#include <spool/base/message.h>

#include <algorithm>
#include <complex>
#include <memory>
#include <new>
#include <ostream>

namespace spool {
namespace {

constexpr int64_t kMaxElementsShownWhole = 1000;
constexpr int64_t kShownAtEachEdge = 3;

class Printer {
 public:
  Printer(const TensorSpec& spec, const char* elements)
      : spec_(spec), strides_(internal::DenseStrides(spec.shape)), elements_(elements) {}

  std::string Print() {
    std::string text = Block(0, 0);
    // The first pass found the widest element. Rows are easier to read in columns of that width.
    if (spec_.shape.size() < 2) return text;
    padded_width_ = widest_;
    return Block(0, 0);
  }

 private:
  template <class T>
  T ElementAs(int64_t offset) const {
    T value{};
    internal::ConvertElements(spec_.dtype, elements_ + offset * SizeOf(spec_.dtype), DTypeOf<T>(), &value, 1);
    return value;
  }

  std::string Written(int64_t offset) const {
    if (IsFloating(spec_.dtype)) return absl::StrCat(ElementAs<double>(offset));
    if (IsInteger(spec_.dtype)) return absl::StrCat(ElementAs<int64_t>(offset));
    if (!IsComplex(spec_.dtype)) return ElementAs<bool>(offset) ? "true" : "false";
    const auto z = ElementAs<std::complex<double>>(offset);
    return absl::StrCat(z.real(), z.imag() < 0 ? "-" : "+", std::abs(z.imag()), "i");
  }

  std::string Element(int64_t offset) {
    const std::string text = Written(offset);
    widest_ = std::max(widest_, text.size());
    return std::string(std::max(padded_width_, text.size()) - text.size(), ' ') + text;
  }

  std::string Block(int axis, int64_t offset) {
    const int rank = spec_.shape.size();
    if (axis == rank) return Element(offset);
    const std::string separator =
        axis == rank - 1 ? ", " : "," + std::string(rank - axis - 1, '\n') + std::string(axis + 1, ' ');
    const int64_t size = spec_.shape[axis];
    const bool elide = spec_.shape.Product() > kMaxElementsShownWhole && size > 2 * kShownAtEachEdge;
    std::string text = "[";
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) text += separator;
      if (elide && i == kShownAtEachEdge) {
        text += "..." + separator;
        i = size - kShownAtEachEdge;
      }
      text += Block(axis + 1, offset + i * strides_[axis]);
    }
    return text + "]";
  }

  const TensorSpec& spec_;
  Dims strides_;
  const char* elements_;
  size_t widest_ = 0;
  size_t padded_width_ = 0;
};

}  // namespace

std::string ToString(const Tensor& tensor) {
  using internal::Text;
  if (!tensor.defined()) return "<undefined>";
  if (!tensor.ok()) return Text("<error: ", tensor.status().message(), ">");
  if (internal::IsRagged(tensor)) return Text(tensor, " <parts of different sizes>");
  if (tensor.size() == 0) return Text(tensor, " []");
  const std::unique_ptr<char[]> elements(new (std::nothrow) char[tensor.size() * SizeOf(tensor.dtype())]);
  if (elements == nullptr) return Text(tensor, " <too large to print>");
  const absl::Status copied = tensor.handle()->CopyToHost(elements.get());
  if (!copied.ok()) return Text(tensor, " <", copied.message(), ">");
  return Text(tensor, tensor.rank() < 2 ? " " : "\n", Printer(tensor.spec(), elements.get()).Print());
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << ToString(tensor); }

}  // namespace spool
