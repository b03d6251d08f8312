// ONNX models: reading one as a module, and writing a function or a graph as one.
#pragma once

#include <spool/io/tensor_file.h>
#include <spool/ir/graph.h>
#include <spool/nn/module.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace spool {
namespace internal::onnx {
struct Program;
}  // namespace internal::onnx

// An input or an output, as far as the model declares it.
struct OnnxPort {
  // The name that the file gives it.
  std::string name;
  // Absent if the file does not say.
  std::optional<DType> dtype = {};
  // A free size is -1.
  std::optional<Shape> shape = {};
};

// Such as "f32[?,3,224,224]".
std::string ToString(const OnnxPort& port);

// A module whose variables are the model's initialisers, under their own names. The floating ones are parameters, but
// for the statistics of BatchNormalization. Scalars, and initialisers that decide shapes, are constants.
//
// A call runs ordinary ops, so every transform sees through it. Arithmetic on shapes is done at once, even in a trace.
class OnnxModel {
 public:
  // LoadOnnx makes one.
  explicit OnnxModel(std::shared_ptr<const internal::onnx::Program> program, std::vector<Variable> variables);

  // What it takes and gives, in the order of the file.
  const std::vector<OnnxPort>& inputs() const;
  const std::vector<OnnxPort>& outputs() const;

  // If it fails, every output carries the error, which names the node.
  TensorMap operator()(const TensorMap& inputs) const;
  // The first output of a model that has one input.
  Tensor operator()(const Tensor& input) const;

  void Visit(nn::Visitor& visit);

 private:
  std::shared_ptr<const internal::onnx::Program> program_;
  std::vector<Variable> variables_;
};

struct LoadOnnxOptions {
  // Any of the graph's values, in place of its own outputs. What they do not need is left out.
  std::vector<std::string> outputs = {};
};

// The variables go on the current device. One error lists all that the model needs and Spool lacks.
absl::StatusOr<OnnxModel> LoadOnnx(const std::string& path, const LoadOnnxOptions& options = {});

// Writes `graph` with its shapes as they are, for opset 18. Its variables become initialisers, with their present
// values. One error lists all the ops that ONNX lacks. If it fails, an older file at `path` stays whole.
absl::Status SaveOnnx(const Graph& graph, const std::string& path);

struct SaveOnnxOptions {
  // The inputs whose first axis is not the batch.
  std::vector<std::string> unbatched = {};
  // Names for the initialisers, such as nn::NamedVariables(net).
  std::vector<nn::NamedVariable> names = {};
};

// The same for the trace of `f` on inputs like `examples`. The batch is free, unless `f` depends on its size in a way
// that ONNX cannot follow, as a C++ loop over the examples does. Gives the inputs as the file declares them.
absl::StatusOr<std::vector<OnnxPort>> SaveOnnx(const std::function<TensorMap(const TensorMap&)>& f,
                                               const TensorMap& examples, const std::string& path,
                                               const SaveOnnxOptions& options = {});

}  // namespace spool
