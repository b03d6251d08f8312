// FftPlan: the tables and the method for Fourier transforms of one length.
#pragma once

#include <spool/backends/cpu/simd/kernels.h>

#include <cstdint>
#include <memory>

namespace spool::internal {

struct FftProblem {
  friend bool operator==(const FftProblem&, const FftProblem&) = default;

  int64_t length;
  bool real;
  // Only a real signal of odd length has a plan for each direction. It is false for the others.
  bool inverse;
  // Whether there are lines enough to give each lane its own. If not, the lanes share one.
  bool batched;
  InstructionSet set;
};

// A line is as the op has it: its numbers are dense, with the two parts of a complex one side by side.
template <class T>
class FftPlan {
 public:
  // Recent plans are kept. It throws std::bad_alloc if memory runs out.
  static std::shared_ptr<const FftPlan> For(const SimdKernels& simd, const FftProblem& problem);

  virtual ~FftPlan() = default;

  // The most lines for one call of Run, and the elements of scratch space that it then needs.
  int64_t lines() const { return lines_; }
  int64_t scratch() const { return scratch_; }

  // Transforms `count` lines that follow each other. The results lie apart from them.
  virtual void Run(const T* from, T* to, int64_t count, bool inverse, T scale, T* scratch) const = 0;

 protected:
  int64_t lines_ = 1;
  int64_t scratch_ = 0;
};

}  // namespace spool::internal
