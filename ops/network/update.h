// The inputs of the op that takes an optimizer's step on all its parameters at once.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define SPOOL_ANYWHERE __host__ __device__
#else
#define SPOOL_ANYWHERE
#endif

namespace spool::internal {

// AdamUpdate takes the first two, and then one group for each parameter. It gives true.
struct AdamInputs {
  static constexpr int kLearningRate = 0;  // f64[].
  static constexpr int kProceed = 1;       // bool[]. If it is false, nothing changes.
  static constexpr int kFirstGroup = 2;

  // Within a group. The first four are variables, and the moments have the widened dtype of the parameter.
  static constexpr int kParameter = 0;
  static constexpr int kMean = 1;
  static constexpr int kMeanSquare = 2;
  static constexpr int kSteps = 3;  // i64[], which the op counts up.
  static constexpr int kGradient = 4;
  static constexpr int kSettings = 5;  // f64[2]: a factor for the learning rate, and the weight decay.
  static constexpr int kGroupSize = 6;
};

// What follows for one parameter from those inputs and the op's attributes.
struct AdamCoefficients {
  // For step number `steps`, from the first three members. CUDA kernels call it too.
  SPOOL_ANYWHERE void Complete(double learning_rate, const double* settings, bool decoupled, double steps) {
    const double rate = learning_rate * settings[0];
    weight_decay = decoupled ? 0 : settings[1];
    shrinkage = decoupled ? 1 - rate * settings[1] : 1;
    step_size = rate / (1 - std::pow(beta1, steps));
    unbias = 1 / std::sqrt(1 - std::pow(beta2, steps));
  }

  double beta1;
  double beta2;
  double eps;
  // The multiple of the parameter that is added to its gradient, and what the parameter itself is multiplied by.
  double weight_decay = 0;
  double shrinkage = 0;
  // The learning rate, with the mean's bias correction.
  double step_size = 0;
  // The bias correction of the root mean square.
  double unbias = 0;
};

}  // namespace spool::internal
