// Full-size training steps and single ops, for a GPU. Each makes its tensors on the current device.
#pragma once

#include <spool/abstract/tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace spool::bench {

struct LargeWorkload {
  using Run = std::function<Tensor()>;

  std::string name;
  std::function<Run()> make;
};

// GPT-2 124M on 16 x 1,024 tokens and ResNet-50 on 128 images, in bf16 with AdamW, and then the ops.
std::vector<LargeWorkload> LargeWorkloads();

}  // namespace spool::bench
