#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/linalg/small_batches.h>
#include <spool/backends/cpu/strided_copy.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

constexpr int64_t kSmallSide = 8;

// Holds a few of the matrices side by side.
class SmallBatch {
 public:
  explicit SmallBatch(const CpuKernelCall& call)
      : call_(call),
        simd_(call.device().simd()),
        shape_(call.input(0).shape()),
        rows_(shape_[shape_.size() - 2]),
        all_(call.input(0).size() / rows_ / shape_.back()) {}

  bool IsDone(int64_t i) const { return done_[i] != 0; }

  void Factorise(int64_t first, int64_t count) {
    first_ = first;
    count_ = count;
    const LinalgKernels& kernels = simd_.linalg;
    const int64_t least = std::min(rows_, shape_.back());
    Load(0, a_);
    switch (call_.def().id) {
      case ops::kCholeskyId: Run(kernels.small_cholesky, 0, 0); return Store({a_});
      case ops::kEighId: Run(kernels.small_eigh, least, least); return Store({values_, b_});
      case ops::kQrId: Run(kernels.small_qr, rows_, least); return Store({b_, a_});
      case ops::kSvdId:
        Run(kernels.small_svd, least, least);
        return least == shape_.back() ? Store({a_, values_, b_}) : Store({b_, values_, a_});
      case ops::kDetId:
      case ops::kLogAbsDetId: return Determinants();
      case ops::kCofactorsId: return Cofactors();
      default:
        Load(1, b_);
        Run(call_.def().id == ops::kSolveId ? kernels.small_solve : kernels.small_triangular, rows_,
            call_.input(1).shape().back());
        return Store({b_});
    }
  }

 private:
  static constexpr int64_t kRoom = kSmallSide * kSmallSide * kMatricesAtOnce;

  AnyMatrix MatricesIn(const StridedHandle& array) const {
    return AnyMatrix{array.data(), array.dtype(), array.size() / all_, 1}.From(first_, 0);
  }
  // Up to a whole vector.
  int64_t lanes() const { return (count_ + simd_.f64.lanes - 1) & -simd_.f64.lanes; }

  // Spare lanes repeat the last matrix.
  void Load(int input, double* to) const {
    const AnyMatrix from = MatricesIn(call_.input(input));
    ConvertMatrix(simd_, from.row_stride, count_, from.Transposed(), {to, DType::kF64, kMatricesAtOnce, 1});
    for (int64_t i = 0; i < from.row_stride && count_ < lanes(); ++i, to += kMatricesAtOnce)
      std::fill(to + count_, to + lanes(), to[count_ - 1]);
  }

  void Store(std::initializer_list<double*> results) const {
    for (int i = 0; i < call_.num_outputs(); ++i) {
      const AnyMatrix to = MatricesIn(call_.output(i));
      ConvertMatrix(simd_, count_, to.row_stride, {results.begin()[i], DType::kF64, 1, kMatricesAtOnce}, to);
    }
  }

  void Run(void (*kernel)(const SmallMatrices&), int64_t b_rows, int64_t b_columns) {
    kernel({count_, rows_, shape_.back(), b_rows, b_columns, call_.attr(attr::kUpper), a_, b_, values_, done_});
  }

  void Determinants() {
    Run(simd_.linalg.small_solve, rows_, 0);
    for (int64_t i = 0; i < count_ && call_.def().id == ops::kLogAbsDetId; ++i)
      values_[i] = std::log(std::abs(values_[i]));
    Store({values_});
  }

  // The determinant times the transpose of the inverse.
  void Cofactors() {
    for (int64_t i = 0; i < rows_ * rows_; ++i)
      std::fill_n(b_ + i * kMatricesAtOnce, lanes(), i % (rows_ + 1) == 0 ? 1 : 0);
    Run(simd_.linalg.small_solve, rows_, rows_);
    for (int64_t i = 0; i < rows_ * rows_; ++i) {
      const double* const inverse = b_ + (i % rows_ * rows_ + i / rows_) * kMatricesAtOnce;
      std::transform(inverse, inverse + count_, values_, a_ + i * kMatricesAtOnce, std::multiplies());
    }
    Store({a_});
  }

  const CpuKernelCall& call_;
  const SimdKernels& simd_;
  const Shape& shape_;
  int64_t rows_;
  // The matrices of the call, and which of them are here.
  int64_t all_;
  int64_t first_ = 0;
  int64_t count_ = 0;
  alignas(64) double a_[kRoom];
  alignas(64) double b_[kRoom];
  alignas(64) double values_[kSmallSide * kMatricesAtOnce];
  alignas(64) double done_[kMatricesAtOnce];
};

}  // namespace

bool HasSmallMatrices(const CpuKernelCall& call) {
  return std::ranges::all_of(call.inputs(), [](const StridedHandle* input) {
    const Shape matrix = input->shape().From(input->shape().size() - 2);
    return input->size() > 0 && matrix[0] <= kSmallSide && matrix[1] <= kSmallSide;
  });
}

void FactoriseSmall(const CpuKernelCall& call, int64_t begin, int64_t end, absl::FunctionRef<bool(int64_t)> redo) {
  SmallBatch batch(call);
  for (int64_t first = begin; first < end; first += kMatricesAtOnce) {
    const int64_t count = std::min(kMatricesAtOnce, end - first);
    batch.Factorise(first, count);
    for (int64_t i = 0; i < count; ++i) {
      if (!batch.IsDone(i) && !redo(first + i)) return;
    }
  }
}

}  // namespace spool::internal
