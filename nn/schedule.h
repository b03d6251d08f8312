// Schedules: how the learning rate changes with the steps. They keep no state, so a resumed run follows them too.
#pragma once

#include <spool/abstract/tensor.h>

#include <cstdint>
#include <functional>

namespace spool::nn {

// Maps the number of steps so far, as f64[], to a factor for the learning rate. Write your own with tensor functions.
using Schedule = std::function<Tensor(const Tensor& steps)>;

// These two fall from 1 to `last` in `steps`, along a straight line or half a cosine, and then stay there.
Schedule LinearDecay(int64_t steps, double last = 0);
Schedule CosineDecay(int64_t steps, double last = 0);

// Multiplies by `factor` after each `every` steps.
Schedule StepDecay(int64_t every, double factor = 0.1);

// Rises in a straight line from 1 / steps, and reaches 1 in `steps`. After those, `then` starts from its own step 0.
Schedule WarmUp(int64_t steps, Schedule then = {});

}  // namespace spool::nn
