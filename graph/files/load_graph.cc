#include <spool/abstract/context.h>
#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/graph/files/encoding.h>
#include <spool/graph/files/file_format.h>
#include <spool/graph/files/migration.h>
#include <spool/graph/graph_file.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/graph_ops.h>
#include <spool/io/file_systems/file.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <new>

namespace spool {
namespace internal::graph_file {
namespace {

class Reader {
 public:
  Reader(Decoder& in, uint32_t version, absl::Span<const OpDef* const> ops, const GraphLinks* links)
      : in_(in), version_(version), ops_(ops), links_(links) {}

  Graph GetGraph(int depth) {
    in_.Fail(Limits::CheckDepth(depth));
    Graph graph;
    int64_t left = in_.GetCount();
    for (in_.Fail(limits_.AddValues(left)); left > 0 && in_.ok(); --left) graph.values.push_back(GetValue());
    graph.inputs = GetIds();
    graph.outputs = GetIds();
    left = in_.GetCount();
    for (in_.Fail(limits_.AddNodes(left)); left > 0 && in_.ok(); --left) graph.nodes.push_back(GetNode(depth));
    if (in_.ok() && version_ == 1) in_.Fail(MigrateFromVersion1(graph));
    if (in_.ok()) in_.Fail(graph.Check());
    return graph;
  }

 private:
  std::vector<ValueId> GetIds() {
    std::vector<ValueId> ids(in_.GetCount());
    for (ValueId& id : ids) id = static_cast<ValueId>(in_.GetUpTo(INT32_MAX, "a value"));
    return ids;
  }

  GraphValue GetValue() {
    std::string name(in_.GetString());
    GraphValue value{in_.GetSpec(), std::move(name)};
    const int64_t role = in_.GetUpTo(links_ != nullptr ? kLinked : kImmediate, "a role");
    if (role == kLinked) {
      const int64_t link = in_.GetUpTo(std::ssize(links_->tensors) - 1, "a link");
      if (in_.ok()) value.constant = links_->tensors[link];
    }
    if (role == kImmediate && IsComplex(value.spec.dtype)) in_.Fail(Invalid("a number is ", value.spec.dtype));
    if (role == kImmediate) value.constant = Immediate(in_.GetDouble(), value.spec.dtype);
    if (role != kConstant && role != kVariable) return value;
    const std::string_view elements = in_.GetElements(value.spec);
    if (!in_.ok()) return value;
    const absl::StatusOr<Tensor> copy = CurrentContext().CopyFromHost(value.spec, elements.data());
    in_.Fail(copy.status());
    if (copy.ok()) value.constant = role == kVariable ? Variable(*copy).cell() : *copy;
    return value;
  }

  GraphNode GetNode(int depth) {
    GraphNode node{DecodeOp(in_, ops_), GetIds(), GetIds()};
    if (node.op == nullptr) return node;
    node.attrs = in_.GetAttributes(*node.op, [&] {
      std::string name(in_.GetString());
      Graph graph = GetGraph(depth + 1);
      return in_.ok() ? Interpreted(std::move(name), std::move(graph)) : nullptr;
    });
    if (links_ == nullptr) return node;
    node.origin = in_.GetOrigin();
    for (auto& [key, value] : node.attrs) {
      if (key == &attr::kDevice || key == &attr::kSource) value = std::string(links_->device.name());
    }
    return node;
  }

  Decoder& in_;
  uint32_t version_;
  absl::Span<const OpDef* const> ops_;
  const GraphLinks* links_;
  Limits limits_;
};

absl::StatusOr<Graph> Load(const std::string& path, const LoadGraphOptions& options) try {
  const absl::StatusOr<std::string> contents = ReadWhole(path);
  if (!contents.ok()) return contents.status();
  const std::string_view file = *contents;
  if (!kMagic.starts_with(file.substr(0, kMagic.size()))) return Invalid("this is not a graph file");
  if (file.size() < kHeaderBytes + kTrailerBytes) return absl::DataLossError("the file is cut off");
  const auto version = FromRawBytes<uint32_t>(file.substr(kMagic.size()));
  if (version < 1 || version > kVersion) {
    return absl::FailedPreconditionError(Text("the file has format version ", version,
                                              ", but this Spool reads versions 1 to ", kVersion,
                                              version > kVersion ? "; use a newer Spool" : ""));
  }
  const std::string_view body = file.substr(kHeaderBytes, file.size() - kHeaderBytes - kTrailerBytes);
  if (const auto length = FromRawBytes<uint64_t>(file.substr(kMagic.size() + sizeof(kVersion)));
      length != body.size()) {
    return absl::DataLossError(Text("the file is ", length > body.size() ? "cut off" : "too long", ": its graph has ",
                                    body.size(), " bytes, not ", length));
  }
  if (FromRawBytes<uint32_t>(file.substr(file.size() - kTrailerBytes)) != Checksum(body)) {
    return absl::DataLossError("the file is damaged: its checksum is wrong");
  }
  // The variables must really be created, even inside a transform.
  const ContextScope on_device(BaseContext());
  Decoder in(body);
  Graph graph = DecodeGraph(in, version, options.ops);
  if (!in.at_end()) in.Fail(Invalid("there is more after the graph"));
  SPOOL_RETURN_IF_ERROR(in.status());
  return graph;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace
}  // namespace internal::graph_file

Graph internal::DecodeGraph(Decoder& in, uint32_t version, absl::Span<const OpDef* const> ops,
                            const GraphLinks* links) {
  return graph_file::Reader(in, version, ops, links).GetGraph(0);
}

const OpDef* internal::DecodeOp(Decoder& in, absl::Span<const OpDef* const> ops) {
  const std::string_view name = in.GetString();
  const auto* given = std::ranges::find_if(ops, [&](const OpDef* op) { return op != nullptr && name == op->name; });
  const OpDef* op = given != ops.end() ? *given : FindGraphOp(name);
  if (op == nullptr) {
    in.Fail(absl::NotFoundError(
        Text("there is no op named ", Quoted(name), "; if it is one of yours, pass it in `ops`, or load its plugin")));
  }
  return op;
}

absl::StatusOr<Graph> LoadGraph(const std::string& path, const LoadGraphOptions& options) {
  absl::StatusOr<Graph> graph = internal::graph_file::Load(path, options);
  if (graph.ok()) return graph;
  return internal::ReportAbout("LoadGraph", path, graph.status());
}

}  // namespace spool
