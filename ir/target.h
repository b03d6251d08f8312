// Target: what a back end tells the compiler, and how it takes over an optimised graph.
#pragma once

#include <spool/abstract/context.h>
#include <spool/ir/graph.h>

#include <memory>

namespace spool::internal {

// A graph that is ready to run on one device. Several threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;

  // `device` is the current context. The inputs are there and fit the graph, and the program may move from them. Gives
  // the error, or an undefined tensor.
  virtual Tensor Run(AbstractContext& device, absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const = 0;
};

class Target {
 public:
  // Whether a program should run `op` whole. If not, its decomposition takes its place before the passes run.
  virtual bool Supports(const AbstractOperation& op) const = 0;

  // Whether the passes should fold biases and activations into products.
  virtual bool fuses_epilogues() const = 0;

  // `graph` uses no variables. Without `share_memory`, values need not share memory.
  virtual std::unique_ptr<Program> Lower(Graph graph, bool share_memory) const = 0;

 protected:
  ~Target() = default;
};

}  // namespace spool::internal
