// Multiplies dense complex numbers, where one factor may repeat along the other.
#include <spool/backends/cpu/kernel.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

template <class T>
void MultiplyPairs(const T* a, const T* b, T sign, int64_t count, T* __restrict product) {
  for (int64_t i = 0; i < count; i += 2) {
    const T imag = sign * b[i + 1];
    product[i] = a[i] * b[i] - a[i + 1] * imag;
    product[i + 1] = a[i] * imag + a[i + 1] * b[i];
  }
}

}  // namespace

bool RepeatsInWholeRuns(const AbstractOperation& op) {
  if (op.num_inputs() != 2) return false;
  const bool first_leads = op.input(0).size() >= op.input(1).size();
  const Tensor& whole = op.input(first_leads ? 0 : 1);
  const Tensor& run = op.input(first_leads ? 1 : 0);
  int64_t shared = 1;
  for (int back = 1; back <= run.rank() && run.dim(-back) == whole.dim(-back); ++back) shared *= run.dim(-back);
  return shared == run.size();
}

absl::Status ComplexProductKernel(const CpuKernelCall& call) {
  const int64_t run = std::min(call.input(0).size(), call.input(1).size());
  WithFloatType(call.output().dtype(), [&]<class T>(T) {
    const T sign = call.attr(attr::kConjugate) ? -1 : 1;
    call.ParallelFor(call.output().size() / 2, 4, [&](int64_t begin, int64_t end) {
      for (int64_t at = 2 * begin, count = 0; at < 2 * end; at += count) {
        count = std::min(run - at % run, 2 * end - at);
        const auto factor = [&](int i) { return call.in<T>(i) + at % call.input(i).size(); };
        MultiplyPairs(factor(0), factor(1), sign, count, call.out<T>() + at);
      }
    });
  });
  return absl::OkStatus();
}

}  // namespace spool::internal
