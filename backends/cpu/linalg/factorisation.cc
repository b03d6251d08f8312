// The kernel of the factorisations, solvers and determinants. One copy of their code, in f64, serves both dtypes.
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/matrices.h>
#include <spool/backends/cpu/linalg/elimination.h>
#include <spool/backends/cpu/linalg/householder.h>
#include <spool/backends/cpu/linalg/small_batches.h>
#include <spool/backends/cpu/linalg/spectrum.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <new>

namespace spool::internal {
namespace {

// One item of the batch.
class Item {
 public:
  Item(const CpuKernelCall& call, const Workspace& work, int64_t index)
      : call_(call), work_(work), matrices_(call.input(0)), index_(index), a_(matrices_[index]), n_(matrices_.rows) {}

  absl::Status Run() const {
    try {
      switch (call_.def().id) {
        case ops::kSolveId: return Solve();
        case ops::kCholeskyId: return Cholesky();
        case ops::kSolveTriangularId: SolveTriangular(); break;
        case ops::kCofactorsId: Cofactors(); break;
        case ops::kEighId: Eigh(); break;
        case ops::kQrId: Qr(); break;
        case ops::kSvdId: Svd(); break;
        default: Determinant();
      }
      return absl::OkStatus();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory for a factorisation");
    }
  }

 private:
  AnyMatrix Sides() const { return Matrices(call_.input(1))[index_]; }
  int64_t num_sides() const { return call_.input(1).shape().back(); }
  bool IsFinite(const Block& a) const { return std::isfinite(work_.GreatestMagnitude(a)); }

  // The upper triangle of the symmetric part, with whole squares along the diagonal, and zeros below those.
  Matrix ReadSymmetric() const {
    constexpr int64_t kBand = 8 * kRowGroup;
    Matrix a = work_.Allocate(n_, n_);
    for (int64_t first = 0; first < n_; first += kBand) {
      const Block band = a.Part(first, first, std::min(kBand, n_ - first), n_ - first);
      a.Part(first, 0, band.rows, first).Fill(0);
      work_.Copy(a_.From(first, first), band);
      const Matrix mirror = work_.Load(a_.From(first, first).Transposed(), band.rows, band.columns);
      // Halving first keeps the sum finite.
      for (int64_t i = 0; i < band.rows; ++i)
        std::transform(band[i], band[i] + band.columns, mirror[i], band[i],
                       [](double x, double y) { return 0.5 * x + 0.5 * y; });
    }
    return a;
  }

  // A result with fewer axes than the matrices is one row.
  void Write(int output, AnyMatrix from) const {
    const StridedHandle& array = call_.output(output);
    const int64_t size = array.size() / matrices_.count;
    const int64_t columns = array.shape().size() == call_.input(0).shape().size() ? array.shape().back() : size;
    if (size == 0) return;
    const AnyMatrix all{array.data(), array.dtype(), columns, 1};
    ConvertMatrix(work_.simd(), size / columns, columns, from, all.From(index_ * size / columns, 0));
  }
  void Write(int output, Doubles values) const { Write(output, {values.data(), DType::kF64, 0, 1}); }
  void Fill(int output, double value) const { Write(output, {&value, DType::kF64, 0, 0}); }
  void GiveNan() const {
    for (int i = 0; i < call_.num_outputs(); ++i) Fill(i, std::numeric_limits<double>::quiet_NaN());
  }

  absl::Status Refuse(const char* why) const {
    const TensorSpec& spec = call_.input(0).spec();
    return spec.shape.size() > 2 ? Invalid("matrix ", index_, " of ", spec, why) : Invalid("the matrix ", spec, why);
  }

  // Brings the largest element of each row near 1 by a power of two, if that is finite, and gives those powers.
  Doubles EquilibrateRows(const Block& a) const {
    Doubles scales(a.rows, 1.0);
    for (int64_t i = 0; i < a.rows; ++i) {
      const double greatest = work_.GreatestMagnitude(a.Rows(i, 1));
      if (std::isfinite(greatest)) scales[i] = ScaleFor(greatest);
      if (scales[i] != 1) a.Rows(i, 1).Scale(scales[i]);
    }
    return scales;
  }

  absl::Status Solve() const {
    const Matrix a = work_.Load(a_, n_, n_);
    const Doubles of_rows = EquilibrateRows(a);
    Doubles of_columns(n_);
    Doubles sums(n_);
    for (int64_t i = 0; i < n_; ++i) {
      const double* const row = a[i];
      for (int64_t j = 0, n = n_; j < n; ++j) {
        of_columns[j] = std::max(of_columns[j], std::abs(row[j]));
        sums[j] += std::abs(row[j]);
      }
    }
    const bool finite = std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); });
    double norm = 0;
    for (int64_t j = 0; j < n_; ++j) {
      of_columns[j] = finite ? ScaleFor(of_columns[j]) : 1;
      norm = std::max(norm, sums[j] * of_columns[j]);
    }
    for (int64_t i = 0; i < n_; ++i) std::transform(a[i], a[i] + n_, of_columns.begin(), a[i], std::multiplies());
    const Lu lu(work_, a);
    if (call_.attr(attr::kStrict) && finite && lu.IsSingular(norm)) return Refuse(" is singular");
    const Matrix x = work_.Load(Sides(), n_, num_sides());
    for (int64_t i = 0; i < n_; ++i) x.Rows(i, 1).Scale(of_rows[i]);
    lu.Solve(x);
    for (int64_t i = 0; i < n_; ++i) x.Rows(i, 1).Scale(of_columns[i]);
    Write(0, x.any());
    return absl::OkStatus();
  }

  void SolveTriangular() const {
    const bool upper = call_.attr(attr::kUpper);
    // For a few vectors, copying the matrix would take longer than solving.
    if (num_sides() <= 6 && (a_.row_stride == 1 || a_.column_stride == 1)) {
      const Matrix vectors = work_.Load(Sides().Transposed(), num_sides(), n_);
      for (int64_t i = 0; i < vectors.rows; ++i) SubstituteVector(work_, a_, upper, absl::MakeSpan(vectors[i], n_));
      return Write(0, vectors.any().Transposed());
    }
    const Matrix x = work_.Load(Sides(), n_, num_sides());
    Substitute(work_, {work_.Load(a_, n_, n_).view(), upper}, x);
    Write(0, x.any());
  }

  void Determinant() const {
    const Matrix a = work_.Load(a_, n_, n_);
    if (std::isnan(work_.GreatestMagnitude(a))) return GiveNan();
    const Lu lu(work_, a);
    ScaledProduct product = ScaledProduct() * lu.sign();
    double log = 0;
    for (int64_t i = 0; i < n_; ++i) {
      product = product * lu.pivot(i);
      log += std::log(std::abs(lu.pivot(i)));
    }
    Fill(0, call_.def().id == ops::kLogAbsDetId ? log : product.Value());
  }

  void Cofactors() const {
    const Matrix a = work_.Load(a_, n_, n_);
    IsFinite(a) ? Write(0, internal::Cofactors(work_, a).any()) : GiveNan();
  }

  absl::Status Cholesky() const {
    const Matrix a = ReadSymmetric();
    if (!FactorCholesky(work_, a)) return Refuse(" is not positive definite");
    for (int64_t i = 0; i < n_; ++i) std::fill_n(a[i], i, 0.0);
    Write(0, a.any().Transposed());
    return absl::OkStatus();
  }

  void Eigh() const {
    const Matrix a = ReadSymmetric();
    if (!IsFinite(a)) return GiveNan();
    const Eigensystem system = FindEigensystem(work_, a);
    Write(0, system.values);
    Write(1, system.vectors.any().Transposed());
  }

  void Qr() const {
    const Matrix columns = work_.Load(a_.Transposed(), matrices_.columns, n_);
    const int64_t k = std::min(n_, matrices_.columns);
    // Reflections square the elements. Scaling a column leaves q as it is.
    const Doubles scales = EquilibrateRows(columns);
    const Matrix q = work_.Identity(k, n_);
    FactorLq(work_, columns).Apply(work_, q, /*from_identity=*/true);
    for (int64_t i = 0; i < columns.rows; ++i) {
      if (i < k) std::fill(columns[i] + i + 1, columns[i] + k, 0.0);
      columns.Part(i, 0, 1, k).Scale(1 / scales[i]);
    }
    Write(0, q.any().Transposed());
    Write(1, columns.any().Transposed());
  }

  void Svd() const {
    const bool tall = n_ >= matrices_.columns;
    const Matrix a = tall ? work_.Load(a_.Transposed(), matrices_.columns, n_) : work_.Load(a_, n_, matrices_.columns);
    if (!IsFinite(a)) return GiveNan();
    const SingularSystem system = FindSingularSystem(work_, a);
    Write(0, (tall ? system.longer : system.shorter).any().Transposed());
    Write(1, system.values);
    Write(2, (tall ? system.shorter : system.longer).any());
  }

  const CpuKernelCall& call_;
  const Workspace& work_;
  Matrices matrices_;
  int64_t index_;
  AnyMatrix a_;
  int64_t n_;
};

// The error is that of the first item that fails.
absl::Status FactoriseAll(const CpuKernelCall& call) {
  const Matrices matrices(call.input(0));
  const bool small = HasSmallMatrices(call);
  const int64_t cost =
      (small ? 50 : 1000) + matrices.rows * matrices.columns * std::min<int64_t>(matrices.columns, 1000);
  const int tasks = call.device().TasksFor(matrices.count, cost);
  const Workspace work(call.device(), /*spreads=*/tasks == 1);
  std::mutex mutex;
  int64_t first_failed = matrices.count;
  absl::Status failure;
  const auto run = [&](int64_t index) {
    absl::Status status = Item(call, work, index).Run();
    if (status.ok()) return true;
    const std::lock_guard lock(mutex);
    if (index < first_failed) failure = std::move(status);
    first_failed = std::min(first_failed, index);
    return false;
  };
  call.device().Spread(tasks, matrices.count, [&](int, int64_t begin, int64_t end) {
    if (small) return FactoriseSmall(call, begin, end, run);
    while (begin < end && run(begin)) ++begin;
  });
  return failure;
}

}  // namespace

absl::Status FactorisationKernel(const CpuKernelCall& call) {
  if (!HasSmallMatrices(call)) return FactoriseAll(call);
  Tensor copies[2];
  const StridedHandle* dense[2] = {};
  for (int i = 0; i < call.num_inputs(); ++i) {
    dense[i] = &call.input(i);
    if (dense[i]->dense()) continue;
    copies[i] = call.device().Copy(*dense[i], dense[i]->dtype());
    if (!copies[i].defined()) return OutOfMemory(dense[i]->spec());
    dense[i] = &ArrayOf(copies[i]);
  }
  return FactoriseAll({call.device(), call.def(), call.attrs(), {dense, call.inputs().size()}, call.outputs()});
}

}  // namespace spool::internal
