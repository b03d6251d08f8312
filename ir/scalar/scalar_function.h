// ScalarFunction: what a back end sees of a lifted function, or of one of its derivatives.
#pragma once

#include <spool/ir/graph.h>
#include <spool/ir/scalar/scalar_builder.h>

#include <string>
#include <vector>

namespace spool {

namespace attr {
// The op that has it calls that ScalarFunction on each example of a ScalarBatch.
inline constexpr Attr<ResourcePtr> kScalarFunction("scalar_function");
}  // namespace attr

namespace internal {

class ScalarBatch;

using Shapes = PooledVector<Shape>;

// It maps f64 arrays to f64 arrays. The inputs and outputs of its graphs are their elements, in row-major order.
class ScalarFunction : public Resource {
 public:
  static constexpr Kind kKind{"ScalarFunction"};
  static bool classof(const Resource* resource) { return &resource->kind() == &kKind; }

  // One way through the branches. `graph` applies where each output of `conditions` has its outcome.
  struct Path {
    // It may take only the first few of the inputs.
    ScalarGraph conditions;
    // A '0' or a '1' for each.
    std::string outcomes;
    ScalarGraph graph;
  };

  // Null if the op has none.
  static const ScalarFunction* In(Attrs attrs) { return dyn_cast<ScalarFunction>(attrs[attr::kScalarFunction].get()); }

  // The shapes for one example.
  const Shapes& inputs() const { return inputs_; }
  const Shapes& outputs() const { return outputs_; }

  virtual bool branches() const = 0;
  // The paths that have been taken so far, in the order of their outcomes.
  virtual std::vector<Path> KnownPaths() const = 0;
  // How often a path has had to be recorded, which counts again those that did not fit among the known.
  virtual int64_t CountRecordings() const = 0;
  // Lifts the bound on the number of those.
  virtual void KeepEveryPath() const = 0;

  // Adds the work of a whole batch to `builder`, and gives about how many nodes that took. If it would take more than
  // `most`, or the batch had better run across lanes, or the function branches, it adds nothing and gives -1.
  virtual int64_t Inline(ScalarBuilder& builder, const ScalarBatch& batch, absl::Span<const ScalarId* const> inputs,
                         absl::Span<ScalarId* const> outputs, int64_t most) const = 0;

  // Gives `node`, which has this function, another that has the node's constant inputs built in. Both lists are by
  // value: whether it follows from constants alone, and what it has been found to be.
  virtual void Specialize(const Graph& graph, GraphNode& node, const std::vector<bool>& is_constant,
                          TensorList& known) const = 0;

  void Abandon(const absl::Status&) override {}

 protected:
  ScalarFunction() : Resource(kKind) {}

  Shapes inputs_;
  Shapes outputs_;
};

// The examples of one call. Each input has the same number of axes before those of an example, and they broadcast. The
// outputs have the whole batch there.
class ScalarBatch {
 public:
  // One example, with no axes.
  ScalarBatch() = default;
  // The inputs are dense, and fit the function.
  ScalarBatch(const ScalarFunction& function, absl::FunctionRef<const Shape&(int input)> shape_of);

  const Shape& shape() const { return shape_; }
  int64_t size() const { return shape_.Product(); }
  // In elements. It is 0 along an axis where the examples share the input.
  int64_t stride(int input, int axis) const { return strides_[input * shape_.size() + axis]; }
  int64_t OffsetOf(int input, int64_t example) const {
    int64_t offset = 0;
    for (int axis = shape_.size() - 1; axis > 0; example /= shape_[axis--])
      offset += example % shape_[axis] * stride(input, axis);
    return shape_.empty() ? 0 : offset + example * stride(input, 0);
  }
  // The batch of its last few axes, which have `examples` between them.
  ScalarBatch Last(int64_t examples) const;

 private:
  Shape shape_;
  PooledVector<int64_t> strides_;
};

// Specializes each node that has a ScalarFunction, and prunes the graph if there is one.
void SpecializeScalarFunctions(Graph& graph);

}  // namespace internal
}  // namespace spool
