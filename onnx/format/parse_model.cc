#include <spool/io/file_systems/file.h>
#include <spool/onnx/format/fields.h>
#include <spool/onnx/format/model.h>
#include <spool/onnx/format/refusal.h>

namespace spool::internal::onnx {
namespace {

class Parser {
 public:
  ModelProto ParseModel(Message message) {
    using namespace model_field;  // NOLINT(google-build-using-namespace)
    ModelProto model;
    bool has_graph = false;
    while (message.Next()) {
      if (message.field() == kGraph) {
        model.graph = ParseGraph(Nested(message), 0);
        has_graph = true;
      } else if (message.field() == kOpset) {
        ParseOpset(Nested(message), model.opsets);
      } else if (message.field() == kFunction) {
        model.functions.push_back(ParseFunction(Nested(message)));
      }
    }
    if (!has_graph || model.opsets.empty()) Refuse("it is not an ONNX model: it has no graph, or no operator set");
    return model;
  }

 private:
  // A part takes two bytes of the file, and far more memory.
  void Count() {
    if (++parts_ > kMaxParts) Refuse("it has more than ", kMaxParts, " nodes, values and attributes");
  }
  Message Nested(Message& outer) {
    Count();
    return Message(outer.Bytes());
  }
  std::string Name(Message& message) {
    Count();
    return std::string(message.Bytes());
  }
  std::string Domain(Message& message) {
    std::string domain = Name(message);
    return domain == "ai.onnx" ? "" : domain;
  }

  void ParseOpset(Message message, Opsets& opsets) {
    std::string domain;
    int64_t version = 0;
    while (message.Next()) {
      if (message.field() == opset_field::kDomain) domain = Domain(message);
      if (message.field() == opset_field::kVersion) version = message.Integer();
    }
    opsets[domain] = version;
  }

  TensorProto ParseTensor(std::string_view bytes) {
    Count();
    TensorProto tensor{.message = bytes};
    for (Message message(bytes); message.Next();) {
      switch (message.field()) {
        case tensor_field::kDims: message.ForEachInteger([&](int64_t size) { tensor.shape.push_back(size); }); break;
        case tensor_field::kType: tensor.type = message.Integer(); break;
        case tensor_field::kName: tensor.name = Name(message); break;
        default: break;
      }
    }
    return tensor;
  }

  AttributeProto ParseAttribute(Message message, int depth) {
    using namespace attribute_field;  // NOLINT(google-build-using-namespace)
    AttributeProto attribute;
    // A writer may leave out a value that is zero or empty, so the type says which there is.
    std::map<int64_t, AttributeValue> values = {{kFloat, 0.0},
                                                {kInt, int64_t{0}},
                                                {kString, std::string()},
                                                {kInts, Integers()},
                                                {kFloats, std::vector<double>()},
                                                {kStrings, std::vector<std::string>()}};
    int64_t chosen = 0;
    int64_t type = 0;
    while (message.Next()) {
      const int64_t field = message.field();
      const auto append = [&]<class T>(T entry) {
        std::get<std::vector<T>>(values[field]).push_back(std::move(entry));
      };
      if (field >= kFloat && field <= kStrings) chosen = field;
      switch (field) {
        case kName: attribute.name = Name(message); break;
        case kReference: attribute.reference = Name(message); break;
        case kType: type = static_cast<int32_t>(message.Integer()); break;
        case kFloat: values[field] = double{message.Float()}; break;
        case kInt: values[field] = message.Integer(); break;
        case kString: values[field] = Name(message); break;
        case kTensor: values[field] = ParseTensor(message.Bytes()); break;
        case kGraph: values[field] = std::make_shared<const GraphProto>(ParseGraph(Nested(message), depth + 1)); break;
        case kFloats: message.ForEachFloat([&](double entry) { append(entry); }); break;
        case kInts: message.ForEachInteger(append); break;
        case kStrings: append(Name(message)); break;
        default: break;
      }
    }
    attribute.value = std::move(values[type != 0 ? type + 1 : chosen]);
    return attribute;
  }

  NodeProto ParseNode(Message message, int depth) {
    using namespace node_field;  // NOLINT(google-build-using-namespace)
    NodeProto node;
    while (message.Next()) {
      switch (message.field()) {
        case kInput: node.inputs.push_back(Name(message)); break;
        case kOutput: node.outputs.push_back(Name(message)); break;
        case kName: node.name = Name(message); break;
        case kOp: node.op = Name(message); break;
        case kAttribute: node.attributes.push_back(ParseAttribute(Nested(message), depth)); break;
        case kDomain: node.domain = Domain(message); break;
        case kOverload: node.overload = Name(message); break;
        default: break;
      }
    }
    return node;
  }

  Shape ParseShape(Message message) {
    Shape shape;
    while (message.Next()) {
      if (message.field() != info_field::kDim) continue;
      int64_t size = -1;
      for (Message dim = Nested(message); dim.Next();) {
        if (dim.field() == info_field::kSize) size = std::max<int64_t>(dim.Integer(), -1);
      }
      shape.push_back(size);
    }
    return shape;
  }

  void ParseType(Message message, ValueInfoProto& info) {
    constexpr uint32_t kDenotation = 6;
    while (message.Next()) {
      info.is_tensor &= message.field() == info_field::kTensor || message.field() == kDenotation;
      if (message.field() != info_field::kTensor) continue;
      for (Message tensor = Nested(message); tensor.Next();) {
        if (tensor.field() == info_field::kElement) info.type = tensor.Integer();
        if (tensor.field() == info_field::kShape) info.shape = ParseShape(Nested(tensor));
      }
    }
  }

  ValueInfoProto ParseInfo(Message message) {
    ValueInfoProto info;
    while (message.Next()) {
      if (message.field() == info_field::kName) info.name = Name(message);
      if (message.field() == info_field::kType) ParseType(Nested(message), info);
    }
    return info;
  }

  GraphProto ParseGraph(Message message, int depth) {
    using namespace graph_field;  // NOLINT(google-build-using-namespace)
    if (depth > kMaxDepth) Refuse("its graphs are nested more than ", kMaxDepth, " deep");
    GraphProto graph;
    while (message.Next()) {
      switch (message.field()) {
        case kNode: graph.nodes.push_back(ParseNode(Nested(message), depth)); break;
        case kInitializer: graph.initializers.push_back(ParseTensor(message.Bytes())); break;
        case kInput: graph.inputs.push_back(ParseInfo(Nested(message))); break;
        case kOutput: graph.outputs.push_back(ParseInfo(Nested(message))); break;
        case kSparse: Refuse("it has a sparse initializer; store that densely");
        default: break;
      }
    }
    return graph;
  }

  FunctionProto ParseFunction(Message message) {
    using namespace function_field;  // NOLINT(google-build-using-namespace)
    FunctionProto function;
    while (message.Next()) {
      switch (message.field()) {
        case kName: function.call.op = Name(message); break;
        case kDomain: function.call.domain = Domain(message); break;
        case kOverload: function.call.overload = Name(message); break;
        case kDefault: function.call.attributes.push_back(ParseAttribute(Nested(message), 0)); break;
        case kInput: function.body.inputs.push_back({Name(message)}); break;
        case kOutput: function.body.outputs.push_back({Name(message)}); break;
        case kNode: function.body.nodes.push_back(ParseNode(Nested(message), 0)); break;
        case kOpset: ParseOpset(Nested(message), function.opsets); break;
        default: break;
      }
    }
    return function;
  }

  int64_t parts_ = 0;
};

}  // namespace

absl::StatusOr<std::string> ReadModelFile(const std::string& path) {
  const absl::StatusOr<SharedFile> file = InputFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  SPOOL_RETURN_IF_ERROR(CheckSize("the file", (*file)->size(), kMaxModelBytes));
  return (*file)->Read(0, (*file)->size());
}

absl::StatusOr<ModelProto> ParseModel(std::string_view bytes) try {
  if (bytes.starts_with("version https://git-lfs"))
    return Invalid("this is a Git LFS pointer, and not the file that it stands for; run `git lfs pull`");
  ModelProto model;
  SPOOL_RETURN_IF_ERROR(Attempt([&] { model = Parser().ParseModel(Message(bytes)); }));
  return model;
} catch (const protozero::exception&) {
  return absl::DataLossError("it is not an ONNX model, or it is damaged or cut off");
}

}  // namespace spool::internal::onnx
