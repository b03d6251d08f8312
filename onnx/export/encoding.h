// The bytes of ONNX's messages.
#pragma once

#include <spool/onnx/format/model.h>

#include <string>
#include <variant>
#include <vector>

namespace spool::internal::onnx {

inline constexpr int64_t kWrittenOpset = 18;

using Names = std::vector<std::string>;

// The bytes of a GraphProto.
struct EncodedGraph {
  std::string bytes;
};

struct WrittenAttribute {
  const char* name;
  std::variant<int64_t, Integers, std::string, Tensor, EncodedGraph> value;
};
using WrittenAttributes = std::vector<WrittenAttribute>;

// Each of these gives a field of a GraphProto. Joined, they are one.
std::string EncodeNode(std::string_view op, const Names& inputs, const Names& outputs,
                       const WrittenAttributes& attributes = {});
std::string EncodeInitializer(const std::string& name, const Tensor& value);
// A size of -1 is the batch, and any other negative one is unknown.
std::string EncodePort(bool is_input, const std::string& name, DType dtype, const std::optional<Shape>& shape = {});
std::string EncodeGraphName(const std::string& name);

// What comes before the bytes of its graph.
std::string EncodeModelHead(int64_t graph_bytes);

}  // namespace spool::internal::onnx
