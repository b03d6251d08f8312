// The ops that use integers which the host has not seen.
#include <spool/backends/cuda/kernels/index.h>
#include <spool/backends/cuda/launchers/axis.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/ops/array/refusals.h>

namespace spool::internal::cuda {
namespace {

IndexRange RangeOf(Job& job, const Call& call) {
  const int64_t axis = call.attr(attr::kAxis);
  const TensorSpec& indexed = call.op().input(0).spec();
  const int64_t size = indexed.shape[axis];
  return {call.attr(attr::kWrap) ? -size : 0, size,
          job.NewCheck({call.op().origin(), [=](int64_t index) { return BadIndex(index, axis, indexed); }})};
}

// An index that is broadcast over the inner axes, as Take's is, names a whole row, and is sorted only once.
Array WithoutRepeats(const Array& indices, int64_t axis) {
  Array rows = indices;
  for (int inner = static_cast<int>(axis) + 1; inner < indices.rank(); ++inner) {
    if (indices.strides[inner] != 0 && indices.shape[inner] != 1) return indices;
    rows.shape[inner] = 1;
  }
  return rows;
}

}  // namespace

void LaunchGather(Job& job, const Call& call) {
  const Array output = call.output();
  job.Launch(
      GatherKernel(output.dtype), Job::Threads(output.size()),
      {LinesAlong(output.shape, call.attr(attr::kAxis)), RangeOf(job, call), call.input(0), call.input(1), output});
}

void LaunchScatter(Job& job, const Call& call) {
  const int64_t axis = call.attr(attr::kAxis);
  const Array updates = call.input(2);
  const Array output = call.output();
  CopyUnlessInPlace(job, call, 0);
  if (updates.size() == 0) return;

  const Array given = WithoutRepeats(call.input(1), axis);
  const Array indices = job.Scratch({DType::kI64, given.shape});
  job.Launch(ResolveKernel(), Job::Threads(given.size()),
             {given.size(), RangeOf(job, call), given, indices.as<int64_t>()});
  const Lines index_lines = LinesAlong(indices.shape, axis);
  job.Launch(ScatterKernel(output.dtype), Job::Threads(updates.size()),
             {.add = call.Is(ops::kScatterAdd),
              .lines = LinesAlong(updates.shape, axis),
              .size = output.shape[axis],
              .index_lines = index_lines,
              .indices = indices.as<int64_t>(),
              .order = SortedOrder(job, indices, index_lines, /*descending=*/false, output.shape[axis]).as<int64_t>(),
              .updates = updates,
              .output = output});
}

void LaunchCheckDivisor(Job& job, const Call& call) {
  const Array divisors = call.input(0);
  const Check check = job.NewCheck({call.op().origin(), [](int64_t) { return DivisionByZero(); }});
  job.Launch(RefuseKernel(), Job::Threads(divisors.size()), {divisors.size(), divisors, 0, 0, /*inside=*/true, check});
  job.Copy(divisors, call.output());
}

void LaunchCheckRange(Job& job, const Call& call) {
  const Array values = call.input(0);
  const int64_t low = call.attr(attr::kLow);
  const int64_t high = call.attr(attr::kHigh);
  const auto describe = [=, subject = call.attr(attr::kSubject)](int64_t value) {
    return NotInRange(subject, value, low, high);
  };
  const Check check = job.NewCheck({call.op().origin(), describe});
  job.Launch(RefuseKernel(), Job::Threads(values.size()), {values.size(), values, low, high, /*inside=*/false, check});
  job.Copy(values, call.output());
}

void LaunchAssert(Job& job, const Call& call) {
  const Array conditions = call.input(0);
  const auto describe = [message = call.attr(attr::kMessage), unanimous = call.attr(attr::kUnanimous)](int64_t) {
    return AssertionFailure(message, unanimous);
  };
  const Check check = job.NewCheck({call.op().origin(), describe});
  job.Launch(RefuseKernel(), Job::Threads(conditions.size()),
             {conditions.size(), conditions, 0, 0, /*inside=*/true, check});
  job.Copy(conditions, call.output());
}

}  // namespace spool::internal::cuda
