// The parts of an ONNX file that Spool uses, as plain structs.
#pragma once

#include <spool/abstract/tensor.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace spool::internal::onnx {

using Integers = std::vector<int64_t>;

// The newest version of the default operator set that Spool knows.
inline constexpr int64_t kNewestOpset = 29;
// Protobuf's own limit.
inline constexpr int64_t kMaxModelBytes = INT32_MAX;
// Of graphs within graphs, and of calls within functions.
inline constexpr int kMaxDepth = 32;
// Of each of these in a file, and again once its functions are expanded: nodes, values, attributes and dimensions.
inline constexpr int64_t kMaxParts = 1 << 22;

// Its elements stay in the file's bytes until they are wanted.
struct TensorProto {
  std::string name = {};
  int64_t type = 0;
  Shape shape = {};
  std::string_view message = {};
};

struct GraphProto;

// Nothing stands for a kind that Spool has no use for.
using AttributeValue = std::variant<std::monostate, int64_t, double, std::string, Integers, std::vector<double>,
                                    std::vector<std::string>, TensorProto, std::shared_ptr<const GraphProto>>;

struct AttributeProto {
  std::string name;
  AttributeValue value = {};
  // In a function: the attribute of the call that this stands for.
  std::string reference = {};
};

struct NodeProto {
  std::string op = {};
  // An empty name is an input or output that is left out.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  std::vector<AttributeProto> attributes = {};
  std::string name = {};
  // Empty for the default one.
  std::string domain = {};
  std::string overload = {};
};

struct ValueInfoProto {
  std::string name;
  // 0 if it is not declared.
  int64_t type = 0;
  // A free size is -1.
  std::optional<Shape> shape = {};
  bool is_tensor = true;
};

struct GraphProto {
  std::vector<NodeProto> nodes = {};
  std::vector<TensorProto> initializers = {};
  std::vector<ValueInfoProto> inputs = {};
  std::vector<ValueInfoProto> outputs = {};
};

// By domain.
using Opsets = std::map<std::string, int64_t>;

struct FunctionProto {
  // The op, domain and overload that call it, and the defaults of its attributes.
  NodeProto call;
  GraphProto body;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
};

// Nothing if Spool has no such dtype.
std::optional<DType> DTypeOfCode(int64_t type);
int64_t CodeOfDType(DType dtype);
// Such as "uint16".
std::string NameOfCode(int64_t type);

absl::StatusOr<std::string> ReadModelFile(const std::string& path);
// The result refers to `bytes`.
absl::StatusOr<ModelProto> ParseModel(std::string_view bytes);

// On the current device. External data must lie within the folder of the model, which is at `path`.
absl::StatusOr<Tensor> DecodeTensor(const TensorProto& tensor, const std::string& path);

}  // namespace spool::internal::onnx
