// The elementwise ops and Cast as C expressions.
#pragma once

#include <spool/backends/c/c_text.h>
#include <spool/ir/scalar/scalar_graph.h>

namespace spool::internal {

// False for Polygamma, which <math.h> lacks.
bool HasCExpression(ScalarOp op);

// The op in `dtype`. The operands have no side effects, and can stand beside any operator. The result cannot.
std::string CExpression(CDefinitions& definitions, ScalarOp op, DType dtype, absl::Span<const std::string> operands);

// The same for a conversion, as ConvertElements does it.
std::string CConversion(CDefinitions& definitions, DType from, DType to, const std::string& operand);

}  // namespace spool::internal
