#include <spool/base/interned.h>
#include <spool/base/quoting.h>
#include <spool/graph/files/encoding.h>
#include <spool/graph/files/file_format.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace spool::internal {
// Seven bits to a byte, lowest first, after the sign has been moved to the lowest bit.
void Encoder::Put(int64_t number) {
  uint64_t bits = (static_cast<uint64_t>(number) << 1) ^ static_cast<uint64_t>(number >> 63);
  for (; bits >= 0x80; bits >>= 7) bytes_.push_back(static_cast<char>(bits | 0x80));
  bytes_.push_back(static_cast<char>(bits));
}

void Encoder::Put(DType dtype) {
  Put(int64_t{std::ranges::find(graph_file::kFileDTypes, dtype) - graph_file::kFileDTypes});
}

void Encoder::Put(const TensorSpec& spec) {
  Put(spec.dtype);
  Put(spec.shape);
}

void Encoder::Put(std::string_view text) {
  PutSize(text);
  bytes_ += text;
}

void Encoder::Put(const Origin& origin) {
  Put(origin.function != nullptr ? origin.function : "");
  Put(origin.derivative);
  Put(origin.layer != nullptr ? origin.layer : "");
}

void Encoder::Put(const Attribute& attribute) {
  Put(attribute.key->name);
  Put(static_cast<int64_t>(attribute.value.index()));
  std::visit(
      [this]<class Value>(const Value& value) {
        if constexpr (AttrTypeOf<Value>() < AttrTypeOf<FunctionPtr>()) this->Put(value);
      },
      attribute.value);
}

absl::Status Encoder::PutElements(const AbstractTensorHandle& tensor) {
  const size_t start = bytes_.size();
  const int64_t count = tensor.size() * SizeOf(tensor.dtype());
  constexpr size_t kAlignment = alignof(std::max_align_t);
  if (std::cmp_greater(count, bytes_.max_size() - start - kAlignment)) throw std::bad_alloc();
  // CopyToHost needs a place that is aligned for the elements.
  size_t room = count + kAlignment;
  bytes_.resize(start + room);
  void* aligned = bytes_.data() + start;
  absl::Status copied = tensor.CopyToHost(std::align(kAlignment, count, aligned, room));
  std::memmove(bytes_.data() + start, aligned, count);
  bytes_.resize(start + count);
  return copied;
}

void Decoder::Fail(const absl::Status& error) {
  status_.Update(error);
  if (!ok()) rest_ = {};
}

std::string_view Decoder::GetBytes(int64_t count) {
  if (count > std::ssize(rest_)) Fail(Invalid("it ends too soon"));
  const std::string_view bytes = rest_.substr(0, count);
  rest_.remove_prefix(bytes.size());
  return bytes;
}

int64_t Decoder::GetInteger() {
  uint64_t bits = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = FromRawBytes<uint8_t>(GetBytes(1));
    bits |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return static_cast<int64_t>((bits >> 1) ^ (0 - (bits & 1)));
  }
  Fail(Invalid("a number is too long"));
  return 0;
}

int64_t Decoder::GetUpTo(int64_t most, const char* what) {
  const int64_t number = GetInteger();
  if (number < 0 || number > most) Fail(Invalid(what, ", ", number, ", is out of range"));
  return ok() ? number : 0;
}

int64_t Decoder::GetCount() { return GetUpTo(std::min<int64_t>(std::ssize(rest_), INT32_MAX), "a count"); }

DType Decoder::GetDType() { return graph_file::kFileDTypes[GetUpTo(kNumDTypes - 1, "a dtype")]; }

Dims Decoder::GetDims() {
  Dims dims;
  for (int64_t left = GetUpTo(kMaxRank, "a rank"); left > 0; --left) dims.push_back(GetInteger());
  return dims;
}

TensorSpec Decoder::GetSpec() {
  const TensorSpec spec{GetDType(), GetDims()};
  Fail(CheckShape(spec.shape));
  return ok() ? spec : TensorSpec();
}

Origin Decoder::GetOrigin() { return {Interned(GetString()), GetBool(), {}, Interned(GetString())}; }

std::vector<Attribute> Decoder::GetAttributes(const OpDef& op, absl::FunctionRef<FunctionPtr()> function) {
  const auto get_value = [&](size_t type) -> AttrValue {
    switch (type) {
      case AttrTypeOf<bool>(): return GetBool();
      case AttrTypeOf<int64_t>(): return GetInteger();
      case AttrTypeOf<double>(): return GetDouble();
      case AttrTypeOf<DType>(): return GetDType();
      case AttrTypeOf<Dims>(): return GetDims();
      case AttrTypeOf<std::string>(): return std::string(GetString());
      default: return function();
    }
  };
  std::vector<Attribute> attributes;
  for (int64_t left = GetUpTo(std::ssize(op.attrs), "a count of attributes"); left > 0 && ok(); --left) {
    const std::string_view name = GetString();
    const auto key =
        std::ranges::find_if(op.attrs, [&](const AttrKey* known) { return known != nullptr && name == known->name; });
    if (key == op.attrs.end()) Fail(Invalid(op.name, " has no attribute ", Quoted(name)));
    const auto type = static_cast<size_t>(GetUpTo(AttrTypeOf<FunctionPtr>(), "an attribute's type"));
    if (ok() && type != (*key)->type) Fail(Invalid("an attribute does not fit ", op.name));
    if (ok()) attributes.emplace_back(*key, get_value(type));
  }
  return attributes;
}

std::string_view Decoder::GetElements(const TensorSpec& spec) {
  const std::string_view elements = GetBytes(spec.shape.Product() * SizeOf(spec.dtype));
  if (spec.dtype == DType::kBool && elements.find_first_not_of(std::string_view("\0\1", 2)) != std::string_view::npos)
    Fail(Invalid("a bool is neither 0 nor 1"));
  return elements;
}

}  // namespace spool::internal
