// Scalar graphs and lifted functions as C.
#pragma once

#include <spool/backends/c/c_kernel.h>
#include <spool/ir/scalar/scalar_function.h>

namespace spool::internal {

// The graph's inputs and outputs are the elements of the kernel's. It reads all the inputs before it writes an output.
void WriteScalars(CKernel& kernel, const ScalarGraph& graph);

// The kernel's arrays make a ScalarBatch. It fails for an example that takes none of the paths known so far.
void WriteScalarCall(CKernel& kernel, const ScalarFunction& function);

// An op of the graph that has no C expression, or null.
const OpDef* FindUnwritable(const ScalarGraph& graph);

}  // namespace spool::internal
