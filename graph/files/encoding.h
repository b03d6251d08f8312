// The encoding of graphs and their parts, for graph files and for messages to other processes. docs/formats.md
// describes it.
#pragma once

#include <spool/ir/graph.h>

#include <absl/status/statusor.h>

#include <cstring>
#include <string>
#include <string_view>

namespace spool::internal {

template <class T>
std::string RawBytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// Zero if there are too few bytes.
template <class T>
T FromRawBytes(std::string_view bytes) {
  T value{};
  if (bytes.size() >= sizeof(value)) std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

class Encoder {
 public:
  std::string& bytes() { return bytes_; }

  void Put(int64_t number);
  void Put(bool value) { Put(int64_t{value}); }
  void Put(double value) { bytes_ += RawBytes(value); }
  void Put(DType dtype);
  void Put(const Dims& dims) { PutList(dims); }
  void Put(const TensorSpec& spec);
  void Put(std::string_view text);
  void Put(const char* text) { Put(std::string_view(text)); }
  void Put(const Origin& origin);
  template <class List>
  void PutSize(const List& list) {
    Put(static_cast<int64_t>(list.size()));
  }
  template <class List>
  void PutList(const List& list) {
    PutSize(list);
    for (const int64_t entry : list) Put(entry);
  }
  // The name and the type of an attribute, and then its value, unless that is a function or a resource.
  void Put(const Attribute& attribute);
  absl::Status PutElements(const AbstractTensorHandle& tensor);

 private:
  std::string bytes_;
};

// After the first error, every read gives zero or nothing, so loops end and one check at the end is enough.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  bool at_end() const { return rest_.empty(); }
  // Does nothing if `error` is OK.
  void Fail(const absl::Status& error);

  int64_t GetInteger();
  // Refuses a negative number too. The error calls it `what`.
  int64_t GetUpTo(int64_t most, const char* what);
  // Of things that each take at least a byte.
  int64_t GetCount();
  bool GetBool() { return GetUpTo(1, "a bool") == 1; }
  double GetDouble() { return FromRawBytes<double>(GetBytes(sizeof(double))); }
  DType GetDType();
  Dims GetDims();
  TensorSpec GetSpec();
  std::string_view GetString() { return GetBytes(GetCount()); }
  Origin GetOrigin();
  // The attributes of `op`. A function among them comes from `function`.
  std::vector<Attribute> GetAttributes(const OpDef& op, absl::FunctionRef<FunctionPtr()> function);
  std::string_view GetElements(const TensorSpec& spec);

 private:
  std::string_view GetBytes(int64_t count);

  std::string_view rest_;
  absl::Status status_;
};

// For a graph that goes to the process which holds its tensors. Such a graph keeps the origins of its nodes.
struct GraphLinks {
  // The constants on a device, and the cells of the variables. The graph refers to them by their positions.
  TensorList tensors;
  // For the reader: the device that the nodes get in place of any that they name.
  Device device = {};
};

// Without `links`, the elements of all tensors are written.
absl::Status EncodeGraph(const Graph& graph, Encoder& out, GraphLinks* links = nullptr);

// Gives a graph that has passed its Check, or fails `in`. Ops are looked for among `ops` first.
Graph DecodeGraph(Decoder& in, uint32_t version, absl::Span<const OpDef* const> ops, const GraphLinks* links = nullptr);

// Null, and fails `in`, if there is no op of the name that comes next.
const OpDef* DecodeOp(Decoder& in, absl::Span<const OpDef* const> ops);

}  // namespace spool::internal
