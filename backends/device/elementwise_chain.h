// ElementwiseChain: ops that Compile offers a device to run as one kernel.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/shape.h>

#include <vector>

namespace spool::internal {

// Its values are numbered: first the inputs, which broadcast to `shape`, and then the result of each link.
struct ElementwiseChain {
  struct Link {
    // A built-in elementwise op, in any dtype but f16 and bf16.
    const OpDef* op;
    std::vector<int> operands;
  };

  Shape shape;
  int num_inputs = 0;
  // Of each value.
  std::vector<DType> dtypes = {};
  std::vector<Link> links = {};
  std::vector<int> outputs = {};
};

}  // namespace spool::internal
