// Program: a model with its names resolved to slots, its functions expanded, and an operator for each node.
#pragma once

#include <spool/onnx/format/model.h>
#include <spool/onnx/onnx.h>

namespace spool::internal::onnx {

struct Operator;
struct Block;

// For an input or an output that is left out.
inline constexpr int kNoSlot = -1;

struct StepAttribute {
  std::string name;
  // A tensor is decoded, and a graph linked, in place of this.
  AttributeValue value = {};
  Tensor tensor = {};
  std::shared_ptr<Block> block = {};
};

struct Step {
  const Operator* op;
  int64_t opset;
  std::string name;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  std::vector<StepAttribute> attributes = {};
  // The slots that nothing needs after it.
  std::vector<int> released = {};
};

// A graph. Those within it share its slots, and so see its values.
struct Block {
  std::vector<int> inputs;
  std::vector<Step> steps;
  std::vector<int> outputs;
};

struct Program {
  struct Weight {
    std::string name;
    int slot;
    bool trained;
  };

  Block main;
  int num_slots = 0;
  // They are on the CPU.
  std::vector<std::pair<int, Tensor>> constants;
  std::vector<Weight> weights;
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
};

// Gives the values of the weights too. It throws a Refusal.
Program Link(ModelProto model, const std::string& path, const LoadOnnxOptions& options, TensorList& weights);

// Puts one step in place of those that spell out one of Spool's fused ops, and says when each value is released.
void Simplify(Program& program);

}  // namespace spool::internal::onnx
