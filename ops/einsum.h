// Products and sums of tensors, written with a letter for each axis.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <string_view>

namespace spool {

// Einsum("bij,bjk->bik", {a, b}) multiplies the operands, lined up by their letters, and sums over the letters that the
// result lacks. Without "->", the result has the letters that appear once, in the order A to Z, a to z. A letter that
// is repeated in one operand takes its diagonal, "..." stands for any number of axes, and axes of size 1 broadcast.
Tensor Einsum(std::string_view equation, absl::Span<const Tensor> operands);

}  // namespace spool
