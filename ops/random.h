// Random numbers. There is no global seed: every draw names its Generator.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/abstract/variable.h>

#include <cstdint>

namespace spool {

// A counter-based stream. What a draw gives depends on the seed and on how many draws came before it, and never on
// the number of threads. Copies share one stream, and may draw from it on several threads.
class Generator {
 public:
  // The same seed always gives the same stream.
  explicit Generator(uint64_t seed);

  // i64[2]: the seed, and the number of draws so far. Assign an earlier value to repeat the stream from there.
  const Variable& state() const { return state_; }

 private:
  Variable state_;
};

struct UniformOptions {
  // The ends of the range.
  double low = 0;
  double high = 1;
  // A floating dtype.
  DType dtype = DType::kF32;
};

// Uniform from `low` to `high`, both included, which the dtype must hold. The default range excludes 1.
Tensor RandomUniform(const Shape& shape, Generator& generator, const UniformOptions& options = {});

struct NormalOptions {
  // The mean and the standard deviation of the distribution.
  double mean = 0;
  double stddev = 1;
  // A floating dtype.
  DType dtype = DType::kF32;
};

// Draws from a normal distribution.
Tensor RandomNormal(const Shape& shape, Generator& generator, const NormalOptions& options = {});

struct TruncatedNormalOptions {
  // The mean and deviation of the distribution before it is cut.
  double mean = 0;
  double stddev = 1;
  // Values, not numbers of deviations. Either may be infinite.
  double low = -2;
  double high = 2;
  // A floating dtype.
  DType dtype = DType::kF32;
};

// Normal, given that it lies from `low` to `high`.
Tensor RandomTruncatedNormal(const Shape& shape, Generator& generator, const TruncatedNormalOptions& options = {});

// Bools, each true with its floating `probability`, which must be from 0 to 1.
Tensor RandomBernoulli(const Tensor& probability, Generator& generator);

// For logits [..., classes], i64 classes [...] with the probabilities Softmax(logits). A logit of -inf is never drawn.
// A NaN is an error, and so is a row of nothing but -inf.
Tensor RandomCategorical(const Tensor& logits, Generator& generator);

// Uniform i64 values from `low` up to but not including `high`.
Tensor RandomInteger(const Shape& shape, int64_t low, int64_t high, Generator& generator);

// The same numbers, from an integer `high` that broadcasts to `shape`, and can change between the calls of a compiled
// function.
Tensor RandomInteger(const Shape& shape, int64_t low, const Tensor& high, Generator& generator);

// The i64 values 0 to count - 1, in a random order.
Tensor RandomPermutation(int64_t count, Generator& generator);

// Sets each element to 0 with probability `rate`, and scales the rest so that the expected value stays the same.
Tensor Dropout(const Tensor& x, double rate, Generator& generator);

}  // namespace spool
