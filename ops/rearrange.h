// Functions that repeat, reorder, pad and blank out a tensor's elements.
#pragma once

#include <spool/abstract/strided_handle.h>
#include <spool/abstract/tensor.h>

#include <absl/types/span.h>

#include <cstdint>

namespace spool {

// A negative width cuts entries off.
struct PadWidth {
  // How many entries are added at the start of the axis, and at its end.
  int64_t before = 0;
  int64_t after = 0;
};

// What Pad fills in.
enum class PadMode : uint8_t {
  kConstant,   // v v | a b c | v v
  kReflect,    // c b | a b c | b a
  kReplicate,  // a a | a b c | c c
  kCircular,   // b c | a b c | a b
};

struct PadOptions {
  // What is filled in.
  PadMode mode = PadMode::kConstant;
  // The value that PadMode::kConstant pads with.
  Number value = 0;
};

// Pads the last widths.size() axes, outermost first:  Pad(images, {{1, 1}, {2, 0}}).
Tensor Pad(const Tensor& x, absl::Span<const PadWidth> widths, const PadOptions& options = {});

// Reverses each of `axes`.
Tensor Flip(const Tensor& x, const Axes& axes);
// Moves the entries `shift` places along `axis`. Those that leave at one end come back at the other.
Tensor Roll(const Tensor& x, int64_t shift, int64_t axis);
// Repeats the whole of `x` along each axis. If `repeats` or the shape is the shorter, it gains leading ones.
Tensor Tile(const Tensor& x, const Dims& repeats);

// These treat the last two axes as matrices. Diagonal `offset` holds the elements [i, i + offset].

// Zeros above that diagonal.
Tensor Tril(const Tensor& x, int64_t offset = 0);
// Zeros below it.
Tensor Triu(const Tensor& x, int64_t offset = 0);
// Its elements, as one last axis in place of the two.
Tensor Diagonal(const Tensor& x, int64_t offset = 0);

}  // namespace spool
