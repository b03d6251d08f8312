// Builder: Spool's side of a SpoolBuilder.
#pragma once

#include <spool/ir/graph.h>
#include <spool/plugin/conversions.h>

#include <deque>
#include <exception>

namespace spool::internal {

// Checks what the plugin asks for, and keeps the first failure. No exception passes through the plugin's code.
class Builder : public SpoolBuilder {
 public:
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // Calls back into the plugin. Gives the first failure, or throws what was thrown meanwhile.
  absl::Status Call(absl::FunctionRef<int(SpoolError*)> callback);

  // Does what the plugin has asked for, unless something has failed.
  void Serve(absl::FunctionRef<absl::Status()> request) noexcept;

  absl::Status CheckValue(SpoolValue value) const;

 protected:
  Builder();
  virtual ~Builder() = default;

 private:
  virtual int64_t num_values() const = 0;
  virtual TensorSpec SpecOf(ValueId value) const = 0;
  virtual ValueId AddConstant(Tensor constant) = 0;
  // The results must get the next numbers.
  virtual absl::Status AddNode(GraphNode node, int num_outputs) = 0;

  absl::Status Apply(const SpoolNode& asked, int64_t num_outputs);

  absl::Status status_;
  std::exception_ptr thrown_;
  std::deque<SpoolArray> described_;
  const SpoolArray no_array_ = ToAbi(TensorSpec{});
};

}  // namespace spool::internal
