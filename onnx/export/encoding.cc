#include <spool/io/formats/stored_tensor.h>
#include <spool/onnx/export/encoding.h>
#include <spool/onnx/format/fields.h>
#include <spool/onnx/format/refusal.h>

#include <protozero/pbf_writer.hpp>

namespace spool::internal::onnx {
namespace {

using protozero::pbf_writer;

std::string AsField(uint32_t field, const std::string& message) {
  std::string bytes;
  pbf_writer(bytes).add_message(field, message);
  return bytes;
}

std::string EncodeTensor(const std::string& name, const Tensor& value) {
  std::string raw;
  Require(WriteElements(value, [&](std::string_view next) {
    raw += next;
    return absl::OkStatus();
  }));
  std::string bytes;
  pbf_writer tensor(bytes);
  for (const int64_t size : value.shape()) tensor.add_int64(tensor_field::kDims, size);
  tensor.add_int64(tensor_field::kType, CodeOfDType(value.dtype()));
  tensor.add_string(tensor_field::kName, name);
  tensor.add_bytes(tensor_field::kRaw, raw);
  return bytes;
}

std::string EncodeAttribute(const WrittenAttribute& given) {
  using namespace attribute_field;  // NOLINT(google-build-using-namespace)
  constexpr uint32_t kFields[] = {kInt, kInts, kString, kTensor, kGraph};
  const uint32_t field = kFields[given.value.index()];
  std::string bytes;
  pbf_writer attribute(bytes);
  attribute.add_string(kName, given.name);
  attribute.add_int64(kType, field - 1);
  switch (field) {
    case kInt: attribute.add_int64(field, std::get<int64_t>(given.value)); break;
    case kInts:
      for (const int64_t number : std::get<Integers>(given.value)) attribute.add_int64(field, number);
      break;
    case kString: attribute.add_string(field, std::get<std::string>(given.value)); break;
    case kTensor: attribute.add_message(field, EncodeTensor("", std::get<Tensor>(given.value))); break;
    default: attribute.add_message(field, std::get<EncodedGraph>(given.value).bytes);
  }
  return bytes;
}

}  // namespace

std::string EncodeNode(std::string_view op, const Names& inputs, const Names& outputs,
                       const WrittenAttributes& attributes) {
  std::string bytes;
  for (const std::string& input : inputs) bytes += AsField(node_field::kInput, input);
  for (const std::string& output : outputs) bytes += AsField(node_field::kOutput, output);
  bytes += AsField(node_field::kOp, std::string(op));
  for (const WrittenAttribute& one : attributes) bytes += AsField(node_field::kAttribute, EncodeAttribute(one));
  return AsField(graph_field::kNode, bytes);
}

std::string EncodeInitializer(const std::string& name, const Tensor& value) {
  return AsField(graph_field::kInitializer, EncodeTensor(name, value));
}

std::string EncodePort(bool is_input, const std::string& name, DType dtype, const std::optional<Shape>& shape) {
  std::string dims;
  for (const int64_t size : shape.value_or(Shape())) {
    std::string dim = size == -1 ? AsField(info_field::kSymbol, "batch") : "";
    if (size >= 0) pbf_writer(dim).add_int64(info_field::kSize, size);
    dims += AsField(info_field::kDim, dim);
  }
  std::string type;
  pbf_writer(type).add_int64(info_field::kElement, CodeOfDType(dtype));
  if (shape.has_value()) type += AsField(info_field::kShape, dims);
  return AsField(is_input ? graph_field::kInput : graph_field::kOutput,
                 AsField(info_field::kName, name) + AsField(info_field::kType, AsField(info_field::kTensor, type)));
}

std::string EncodeGraphName(const std::string& name) { return AsField(graph_field::kName, name); }

std::string EncodeModelHead(int64_t graph_bytes) {
  // The version that came with that opset.
  constexpr int64_t kIrVersion = 8;
  std::string opset = AsField(opset_field::kDomain, "");
  pbf_writer(opset).add_int64(opset_field::kVersion, kWrittenOpset);
  std::string head;
  pbf_writer(head).add_int64(model_field::kIrVersion, kIrVersion);
  head += AsField(model_field::kProducer, "spool") + AsField(model_field::kOpset, opset);
  protozero::add_varint_to_buffer(
      &head, model_field::kGraph << 3 | static_cast<int>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&head, graph_bytes);
  return head;
}

}  // namespace spool::internal::onnx
