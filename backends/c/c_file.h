// CFile: a C99 file of functions, each of which runs a graph.
#pragma once

#include <spool/backends/c/c_text.h>
#include <spool/ir/graph.h>

#include <absl/status/status.h>

namespace spool::internal {

// Whether the op can be written whole. If not, only its decomposition might be.
bool CanWriteAsC(const OpDef& op);

struct CFileOptions {
  // What its static names start with.
  std::string prefix;
  // Fuses the maps of a graph that is not written as scalars.
  void (*fuse)(Graph& graph);
  // If it is not empty, the large constants are not in the file. This names an array of pointers to them.
  std::string external_constants = {};
};

class CFile {
 public:
  explicit CFile(CFileOptions options) : options_(std::move(options)), definitions_(options_.prefix) {}

  // Adds `int name(parameters, void* workspace)`, which returns a CResult. Each parameter is a type and a name, and the
  // arrays are in terms of those. The outputs may overlap the inputs, and are written only if the function succeeds.
  // `graph` uses no variables.
  absl::Status AddFunction(const std::string& name, absl::Span<const std::pair<std::string, std::string>> parameters,
                           const Graph& graph, absl::Span<const CArray> inputs, absl::Span<const CArray> outputs);

  // What the hungriest function needs, aligned to 8 bytes.
  int64_t workspace_bytes() const { return workspace_bytes_; }
  // The file takes each to be dense.
  const std::vector<Tensor>& external_constants() const { return external_constants_; }
  // The file, with `declarations` after its one include.
  std::string Source(const std::string& declarations) const;

 private:
  class GraphWriter;

  CArray ArrayOfConstant(const Tensor& constant);

  CFileOptions options_;
  CDefinitions definitions_;
  std::string functions_;
  int64_t workspace_bytes_ = 8;
  std::vector<Tensor> external_constants_;
};

}  // namespace spool::internal
