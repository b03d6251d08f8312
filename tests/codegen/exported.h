// Exports graphs, builds the C with every warning as an error, and calls it on tensors.
#pragma once

#include <spool/base/platform/dynamic_library.h>

#include <optional>

#include "tests/expect.h"

namespace spool {

class Exported {
 public:
  // If anything goes wrong, the test has failed.
  explicit Exported(std::vector<ExportedFunction> functions, const ExportOptions& options = {});
  explicit Exported(const Graph& graph, const ExportOptions& options = {}) : Exported({{"f", graph}}, options) {}

  // Gives nothing unless the function returns 0. The state lasts from call to call.
  std::vector<Tensor> Call(size_t function, const std::vector<Tensor>& inputs);
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) { return Call(0, inputs); }
  // What the last call returned.
  int result() const { return result_; }

 private:
  std::vector<ExportedFunction> functions_;
  std::optional<internal::DynamicLibrary> library_;
  int result_ = -1;
};

}  // namespace spool
