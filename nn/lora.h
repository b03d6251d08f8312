// LoRA (Hu and others, 2021): fine-tunes a linear layer through a correction of low rank.
#pragma once

#include <spool/nn/layers.h>

namespace spool::nn {

struct LoraOptions {
  // The rank of the correction.
  int64_t rank = 8;
  // The correction is multiplied by alpha / rank.
  double alpha = 8;
  // Applied to the correction's input.
  double dropout = 0;
};

// Shares the variables of `base`, and freezes them. At first it gives what `base` does. The correction is f32 for a
// base of 16 or 8 bits.
struct Lora {
  // It draws `down`, and `up` starts as zeros.
  Lora(Linear base, Generator& generator, const LoraOptions& options = {});

  // Gives what the base does, plus the correction.
  Tensor operator()(const Tensor& x) const;
  void Visit(Visitor& visit);

  // A plain layer with the present correction in its weight, which is f32 for a base of 8 bits.
  Linear Merged() const;

  // Its variables are frozen.
  Linear base_layer;
  Linear down;  // "lora_A": [rank, in]
  Linear up;    // "lora_B": [out, rank]
  // Applied to the correction's input.
  Dropout dropout;
  // alpha / rank.
  double scale;
};

}  // namespace spool::nn
