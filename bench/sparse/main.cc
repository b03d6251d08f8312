// Times the sparse Jacobian of a chain of springs, against one evaluation of its forces.
#include <spool/spool.h>

#include <absl/strings/str_format.h>

#include <chrono>
#include <cmath>

namespace {

using spool::Tensor;

Tensor Stretches(const Tensor& x) { return Slice(x, 0, 1, INT64_MAX) - Slice(x, 0, 0, -1); }
Tensor Energies(const Tensor& x) { return Square(Stretches(x)); }
Tensor Forces(const Tensor& x) {
  const Tensor stretch = Stretches(x);
  return Stretches(stretch + 0.1 * stretch * Square(stretch));
}

double Milliseconds(int rounds, const std::function<Tensor()>& run) {
  double least = INFINITY;
  for (int round = 0; round < rounds; ++round) {
    const auto begun = std::chrono::steady_clock::now();
    if (!run().ok()) return NAN;
    least =
        std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begun).count());
  }
  return least;
}

}  // namespace

int main() {
  absl::PrintF("%-9s %9s %14s %14s %22s %22s\n", "", "springs", "function, ms", "structure, ms",
               "Jacobian, evaluations", "compiled, evaluations");
  for (const auto f : {Energies, Forces}) {
    for (const int64_t springs : {100'000, 1'000'000}) {
      const Tensor x = Sin(spool::Arange(springs + 1, spool::DType::kF64));
      const auto jacobian = spool::SparseJacobian(f);
      const auto compiled = spool::Compile(jacobian);
      const double once = Milliseconds(50, [&] { return f(x); });
      const double first = Milliseconds(1, [&] { return jacobian(x).values; });
      const double eager = Milliseconds(50, [&] { return jacobian(x).values; });
      const double fused = Milliseconds(50, [&] { return compiled(x).values; });
      absl::PrintF("%-9s %9d %14.3f %14.1f %22.1f %22.1f\n", f == Forces ? "forces" : "energies", springs, once, first,
                   eager / once, fused / once);
    }
  }
}
