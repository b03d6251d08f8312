// The inputs of the op that takes an optimizer's step on all its parameters at once.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define SPOOL_ANYWHERE __host__ __device__
#else
#define SPOOL_ANYWHERE
#endif

namespace spool::internal {

// Where the inputs of AdamUpdate are. It takes the state of each parameter, then the masters, then the gradient and the
// settings of each parameter, then the learning rate and the condition. It gives the next state and masters.
class AdamInputs {
 public:
  // The parts of a parameter's state. The moments have its widened dtype, as its gradient does. The steps are i64[].
  enum State : int { kParameter, kMean, kMeanSquare, kSteps, kStateSize };

  constexpr AdamInputs(int num_inputs, int num_outputs)
      : count_((num_inputs - num_outputs - 2) / 2), num_outputs_(num_outputs) {}

  // The number of parameters.
  constexpr int count() const { return count_; }
  // There is one for each f16 or bf16 parameter, in their order, or else none.
  constexpr int num_masters() const { return num_outputs_ - master(0); }

  // Positions among the inputs. Those of the state and the masters are their positions among the results too.
  static constexpr int state(int parameter, State part) { return parameter * kStateSize + part; }
  constexpr int master(int which) const { return count_ * kStateSize + which; }
  constexpr int gradient(int parameter) const { return num_outputs_ + 2 * parameter; }
  // f64[2]: a factor for the learning rate, and the weight decay.
  constexpr int settings(int parameter) const { return gradient(parameter) + 1; }
  // f64[].
  constexpr int learning_rate() const { return gradient(count_); }
  // bool[], or bool[count]. Where it is false, the state stays as it is.
  constexpr int proceed() const { return learning_rate() + 1; }

 private:
  int count_;
  int num_outputs_;
};

// What follows for one parameter from those inputs and the op's attributes.
struct AdamCoefficients {
  // For step number `steps`, from the first three members. CUDA kernels call it too.
  SPOOL_ANYWHERE void Complete(double learning_rate, const double* settings, bool decoupled, double steps) {
    const double rate = learning_rate * settings[0];
    weight_decay = decoupled ? 0 : settings[1];
    shrinkage = decoupled ? 1 - rate * settings[1] : 1;
    if (steps != completed_steps) {
      completed_steps = steps;
      mean_bias = 1 - std::pow(beta1, steps);
      unbias = 1 / std::sqrt(1 - std::pow(beta2, steps));
    }
    step_size = rate / mean_bias;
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
  // The parameters of one step mostly have one count, and so share its powers.
  double completed_steps = -1;
  double mean_bias = 0;
};

}  // namespace spool::internal
