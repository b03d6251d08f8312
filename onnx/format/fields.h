// The numbers of the fields of onnx.proto's messages, and what reading them shares.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

namespace spool::internal::onnx {

// clang-format off
namespace model_field { enum : uint8_t { kIrVersion = 1, kProducer = 2, kGraph = 7, kOpset = 8, kFunction = 25 }; }
namespace opset_field { enum : uint8_t { kDomain = 1, kVersion = 2 }; }
namespace graph_field { enum : uint8_t { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kSparse = 15 }; }
namespace node_field { enum : uint8_t { kInput = 1, kOutput, kName, kOp, kAttribute, kDomain = 7, kOverload }; }
namespace function_field {
enum : uint8_t { kName = 1, kInput = 4, kOutput, kNode = 7, kOpset = 9, kDomain, kDefault, kOverload = 13 };
}
// The value of kType is one less than the field that has the attribute's value.
namespace attribute_field {
enum : uint8_t { kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings, kType = 20, kReference };
}
namespace tensor_field {
enum : uint8_t { kDims = 1, kType, kFloats = 4, kInt32s, kInt64s = 7, kName, kRaw, kDoubles, kExternal = 13, kLocation };
}
namespace entry_field { enum : uint8_t { kKey = 1, kValue }; }
// Those of a value, of its type, of a tensor's type, of its shape, and of a dimension.
namespace info_field { enum : uint8_t { kName = 1, kType, kTensor = 1, kElement = 1, kShape, kDim = 1, kSize = 1, kSymbol }; }
// clang-format on

// Its getters throw protozero's exceptions for a field of another wire type, where protozero's own only assert.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  // Goes to the next field, past any that was not read.
  bool Next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    field_ = reader_.tag();
    return unread_;
  }
  uint32_t field() const { return field_; }

  int64_t Integer() { return Taking(Wire::varint).get_int64(); }
  float Float() { return Taking(Wire::fixed32).get_float(); }
  std::string_view Bytes() {
    const protozero::data_view view = Taking(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated field may be packed or not.
  template <class Visit>
  void ForEachInteger(const Visit& visit) {
    if (!IsPacked()) return visit(Integer());
    for (const int64_t value : Taking(Wire::length_delimited).get_packed_int64()) visit(value);
  }
  template <class Visit>
  void ForEachFloat(const Visit& visit) {
    if (!IsPacked()) return visit(Float());
    for (const float value : Taking(Wire::length_delimited).get_packed_float()) visit(value);
  }
  template <class Visit>
  void ForEachDouble(const Visit& visit) {
    if (!IsPacked()) return visit(Taking(Wire::fixed64).get_double());
    for (const double value : Taking(Wire::length_delimited).get_packed_double()) visit(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool IsPacked() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& Taking(Wire wire) {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  // Unless NDEBUG is defined, protozero forgets it once the field has been read.
  uint32_t field_ = 0;
  bool unread_ = false;
};

}  // namespace spool::internal::onnx
