#include <spool/backends/cuda/kernels/device.cuh>
#include <spool/backends/cuda/kernels/normalize.h>

namespace spool::internal::cuda {
namespace {

// Every thread of the block has the same statistics.
class Group {
 public:
  SPOOL_DEVICE Group(const NormalizeParams& p, int64_t start) : p_(p), start_(start) {
    Measure();
    // The squares of f64 can leave its range. A power of two brings them back, and rounds nothing.
    if (static_cast<DType>(p.input.dtype) == DType::kF64 && !(variance_ > 0x1p-900 && variance_ < 0x1p900)) {
      const double greatest = fmax(sqrt(p.eps), BlockMaximum(p.size, [&](int64_t i) { return fabs(Scaled(i)); }));
      scale_ = ldexp(1.0, -max(-1000, min(ilogb(greatest), 1000)));
      Measure();
      // Equal elements have no variance, beside which eps could have underflowed.
      if (variance_ == 0) variance_ = fmin(p.eps, std::numeric_limits<double>::min());
    }
    factor_ = 1 / sqrt(variance_);
  }

  SPOOL_DEVICE void Apply() const {
    SPOOL_FOR_EACH_IN_BLOCK(i, p_.size) Store(p_.output, start_ + i, fma(Normal(i), At(p_.weight, i), At(p_.bias, i)));
  }

  SPOOL_DEVICE void Differentiate() const {
    const auto weighted = [&](int64_t i) { return At(p_.bias, i) * At(p_.weight, i); };
    const double mean = p_.centre ? Mean(weighted) : 0;
    const double along = Mean([&](int64_t i) { return weighted(i) * Normal(i); });
    SPOOL_FOR_EACH_IN_BLOCK(i, p_.size) {
      Store(p_.output, start_ + i, fma(-along, Normal(i), weighted(i) - mean) * factor_ * scale_);
      Store(p_.weight_terms, start_ + i, At(p_.bias, i) * Normal(i));
    }
  }

 private:
  SPOOL_DEVICE double At(const View& view, int64_t i) const { return Load<double>(view, start_ + i); }
  SPOOL_DEVICE double Scaled(int64_t i) const { return At(p_.input, i) * scale_; }
  SPOOL_DEVICE double Normal(int64_t i) const { return (Scaled(i) - mean_ - drift_) * factor_; }

  template <class Term>
  SPOOL_DEVICE double Mean(const Term& term) const {
    return BlockSum(p_.size, term) / static_cast<double>(p_.size);
  }

  SPOOL_DEVICE void Measure() {
    mean_ = p_.centre ? Mean([&](int64_t i) { return Scaled(i); }) : 0;
    double deviations = 0;
    const double squares = Mean([&](int64_t i) {
      const double deviation = Scaled(i) - mean_;
      deviations += deviation;
      return deviation * deviation;
    });
    drift_ = p_.centre ? BlockFold<AddFunctor>(deviations) / static_cast<double>(p_.size) : 0;
    variance_ = MaximumFunctor::Apply(squares - drift_ * drift_, 0.0) + p_.eps * scale_ * scale_;
  }

  const NormalizeParams& p_;
  int64_t start_;
  double scale_ = 1;
  double mean_ = 0;
  // What rounding took from the mean.
  double drift_ = 0;
  double variance_ = 0;
  double factor_ = 0;
};

SPOOL_KERNEL Normalize(const NormalizeParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(index, p.groups) {
    const Group group(p, index * p.size);
    p.gradient ? group.Differentiate() : group.Apply();
  }
}

}  // namespace

Kernel<NormalizeParams> NormalizeKernel() { return Entry(Normalize); }

}  // namespace spool::internal::cuda
