#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/graph/files/file_format.h>
#include <spool/graph/files/migration.h>
#include <spool/graph/graph_file.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/io/file_systems/file.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace spool {
namespace internal::graph_file {
namespace {

template <class T>
T FromRaw(std::string_view bytes) {
  T value{};
  if (bytes.size() >= sizeof(value)) std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

// After the first error, every read gives zero or nothing, so loops end and one check at the end is enough.
class Reader {
 public:
  Reader(std::string_view body, uint32_t version, const LoadGraphOptions& options)
      : rest_(body), version_(version), options_(options) {}

  absl::StatusOr<Graph> Whole() {
    Graph graph = GetGraph(0);
    if (!rest_.empty()) Fail(Invalid("there is more after the graph"));
    if (!status_.ok()) return status_;
    return graph;
  }

 private:
  void Fail(const absl::Status& error) {
    status_.Update(error);
    if (!status_.ok()) rest_ = {};
  }

  std::string_view GetBytes(int64_t count) {
    if (count > std::ssize(rest_)) Fail(Invalid("the graph ends too soon"));
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  int64_t GetInteger() {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = FromRaw<uint8_t>(GetBytes(1));
      bits |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return static_cast<int64_t>((bits >> 1) ^ (0 - (bits & 1)));
    }
    Fail(Invalid("a number is too long"));
    return 0;
  }

  int64_t GetUpTo(int64_t most, const char* what) {
    const int64_t number = GetInteger();
    if (number < 0 || number > most) Fail(Invalid(what, ", ", number, ", is out of range"));
    return status_.ok() ? number : 0;
  }

  // Each of the things counted takes at least a byte.
  int64_t GetCount() { return GetUpTo(std::min<int64_t>(std::ssize(rest_), INT32_MAX), "a count"); }
  std::string GetString() { return std::string(GetBytes(GetCount())); }
  DType GetDType() { return kFileDTypes[GetUpTo(kNumDTypes - 1, "a dtype")]; }
  double GetDouble() { return FromRaw<double>(GetBytes(sizeof(double))); }

  Dims GetDims() {
    Dims dims;
    for (int64_t left = GetUpTo(kMaxRank, "a rank"); left > 0; --left) dims.push_back(GetInteger());
    return dims;
  }

  std::vector<ValueId> GetIds() {
    std::vector<ValueId> ids(GetCount());
    for (ValueId& id : ids) id = static_cast<ValueId>(GetUpTo(INT32_MAX, "a value"));
    return ids;
  }

  GraphValue GetValue() {
    std::string name = GetString();
    GraphValue value{{GetDType(), GetDims()}, std::move(name)};
    Fail(CheckShape(value.spec.shape));
    const int64_t role = GetUpTo(kImmediate, "a role");
    if (role == kImmediate && IsComplex(value.spec.dtype)) Fail(Invalid("a number is ", value.spec.dtype));
    if (role == kImmediate) value.constant = Immediate(GetDouble(), value.spec.dtype);
    if (role != kConstant && role != kVariable) return value;
    const std::string_view elements = GetBytes(value.spec.shape.Product() * SizeOf(value.spec.dtype));
    if (value.spec.dtype == DType::kBool &&
        elements.find_first_not_of(std::string_view("\0\1", 2)) != std::string_view::npos) {
      Fail(Invalid("a bool is neither 0 nor 1"));
    }
    if (!status_.ok()) return value;
    const absl::StatusOr<Tensor> copy = CurrentContext().CopyFromHost(value.spec, elements.data());
    Fail(copy.status());
    if (copy.ok()) value.constant = role == kVariable ? Variable(*copy).cell() : *copy;
    return value;
  }

  AttrValue GetAttribute(int depth) {
    switch (GetUpTo(AttrTypeOf<FunctionPtr>(), "an attribute's type")) {
      case AttrTypeOf<bool>(): return GetUpTo(1, "a bool") == 1;
      case AttrTypeOf<int64_t>(): return GetInteger();
      case AttrTypeOf<double>(): return GetDouble();
      case AttrTypeOf<DType>(): return GetDType();
      case AttrTypeOf<Dims>(): return GetDims();
      case AttrTypeOf<std::string>(): return GetString();
      default: break;
    }
    std::string name = GetString();
    Graph graph = GetGraph(depth + 1);
    return status_.ok() ? Interpreted(std::move(name), std::move(graph)) : nullptr;
  }

  const OpDef* GetOp() {
    const std::string name = GetString();
    const auto given =
        std::ranges::find_if(options_.ops, [&](const OpDef* op) { return op != nullptr && name == op->name; });
    const OpDef* op = given != options_.ops.end() ? *given : FindGraphOp(name);
    if (op == nullptr) {
      Fail(absl::NotFoundError(Text("there is no op named ", Quoted(name),
                                    "; if it is one of yours, pass it in `ops`, or load its plugin")));
    }
    return op;
  }

  GraphNode GetNode(int depth) {
    GraphNode node{GetOp(), GetIds(), GetIds()};
    for (int64_t left = GetUpTo(std::ssize(OpDef{}.attrs), "a count of attributes"); left > 0 && status_.ok(); --left) {
      const std::string name = GetString();
      const auto* key = std::ranges::find_if(
          node.op->attrs, [&](const AttrKey* known) { return known != nullptr && name == known->name; });
      if (key == node.op->attrs.end()) Fail(Invalid(node.op->name, " has no attribute ", Quoted(name)));
      if (status_.ok()) node.attrs.emplace_back(*key, GetAttribute(depth));
    }
    return node;
  }

  Graph GetGraph(int depth) {
    Fail(Limits::CheckDepth(depth));
    Graph graph;
    int64_t left = GetCount();
    for (Fail(limits_.AddValues(left)); left > 0 && status_.ok(); --left) graph.values.push_back(GetValue());
    graph.inputs = GetIds();
    graph.outputs = GetIds();
    left = GetCount();
    for (Fail(limits_.AddNodes(left)); left > 0 && status_.ok(); --left) graph.nodes.push_back(GetNode(depth));
    if (status_.ok() && version_ == 1) Fail(MigrateFromVersion1(graph));
    if (status_.ok()) Fail(graph.Check());
    return graph;
  }

  std::string_view rest_;
  uint32_t version_;
  const LoadGraphOptions& options_;
  Limits limits_;
  absl::Status status_;
};

absl::StatusOr<Graph> Load(const std::string& path, const LoadGraphOptions& options) try {
  const absl::StatusOr<std::string> contents = ReadWhole(path);
  if (!contents.ok()) return contents.status();
  const std::string_view file = *contents;
  if (!kMagic.starts_with(file.substr(0, kMagic.size()))) return Invalid("this is not a graph file");
  if (file.size() < kHeaderBytes + kTrailerBytes) return absl::DataLossError("the file is cut off");
  const auto version = FromRaw<uint32_t>(file.substr(kMagic.size()));
  if (version < 1 || version > kVersion) {
    return absl::FailedPreconditionError(Text("the file has format version ", version,
                                              ", but this Spool reads versions 1 to ", kVersion,
                                              version > kVersion ? "; use a newer Spool" : ""));
  }
  const std::string_view body = file.substr(kHeaderBytes, file.size() - kHeaderBytes - kTrailerBytes);
  if (const auto length = FromRaw<uint64_t>(file.substr(kMagic.size() + sizeof(kVersion))); length != body.size()) {
    return absl::DataLossError(Text("the file is ", length > body.size() ? "cut off" : "too long", ": its graph has ",
                                    body.size(), " bytes, not ", length));
  }
  if (FromRaw<uint32_t>(file.substr(file.size() - kTrailerBytes)) != Checksum(body)) {
    return absl::DataLossError("the file is damaged: its checksum is wrong");
  }
  // The variables must really be created, even inside a transform.
  const ContextScope on_device(BaseContext());
  return Reader(body, version, options).Whole();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace
}  // namespace internal::graph_file

absl::StatusOr<Graph> LoadGraph(const std::string& path, const LoadGraphOptions& options) {
  absl::StatusOr<Graph> graph = internal::graph_file::Load(path, options);
  if (graph.ok()) return graph;
  return internal::ReportAbout("LoadGraph", path, graph.status());
}

}  // namespace spool
