#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/linalg/workspace.h>

#include <algorithm>
#include <cmath>
#include <new>

namespace spool::internal {

void Block::Fill(double value) const {
  for (int64_t i = 0; i < rows; ++i) std::fill_n((*this)[i], columns, value);
}

void Block::SetIdentity() const {
  Fill(0);
  for (int64_t i = 0; i < std::min(rows, columns); ++i) (*this)[i][i] = 1;
}

void Block::Scale(double factor) const {
  for (int64_t i = 0; i < rows; ++i) {
    double* const row = (*this)[i];
    for (int64_t j = 0, count = columns; j < count; ++j) row[j] *= factor;
  }
}

// Long rows are an odd number of lines of the cache apart.
Matrix::Matrix(const CpuDevice& device, int64_t height, int64_t width)
    : Block{nullptr, height, width, width < 32 ? width : RoundedUp(width, 8) | 8},
      small_(height * stride <= 256 ? height * stride + 1 : 0),
      large_(small_.empty() ? device.allocator().Allocate(height * stride * int64_t{sizeof(double)}) : Buffer()) {
  data = small_.empty() ? static_cast<double*>(large_.data()) : small_.data();
  if (data == nullptr) throw std::bad_alloc();
}

double ScaleFor(double magnitude) { return std::ldexp(1.0, -std::clamp(std::ilogb(magnitude), -1000, 1000)); }

Matrix Workspace::Identity(int64_t rows, int64_t columns) const {
  Matrix identity = Allocate(rows, columns);
  identity.SetIdentity();
  return identity;
}

Matrix Workspace::Load(AnyMatrix from, int64_t rows, int64_t columns) const {
  Matrix copy = Allocate(rows, columns);
  Copy(from, copy);
  return copy;
}

void Workspace::Multiply(const Block& c, MatrixView<double> a, MatrixView<double> b, int64_t depth,
                         bool accumulate) const {
  if (c.rows == 0 || c.columns == 0) return;
  const Gemm<double> product{.m = c.rows,
                             .n = c.columns,
                             .k = depth,
                             .a = a,
                             .b = b,
                             .c = c.data,
                             .c_stride = c.stride,
                             .accumulate = accumulate};
  if (!internal::Multiply(device_, product, spreads_).ok()) throw std::bad_alloc();
}

// A product only adds, so the smaller operand is copied with the other sign.
void Workspace::Subtract(const Block& c, MatrixView<double> a, MatrixView<double> b, int64_t depth) const {
  const bool left = c.rows <= c.columns;
  MatrixView<double>& smaller = left ? a : b;
  const Matrix negated =
      Load({const_cast<double*>(smaller.data), DType::kF64, smaller.row_stride, smaller.column_stride},
           left ? c.rows : depth, left ? depth : c.columns);
  negated.Scale(-1);
  smaller = negated.view();
  Multiply(c, a, b, depth, /*accumulate=*/true);
}

double Workspace::Dot(const double* x, const double* y, int64_t count) const {
  double product = 0;
  row_kernels().dots({x, 0, 1, count}, y, &product);
  return product;
}

double Workspace::GreatestMagnitude(const Block& a) const {
  double greatest = 0;
  for (int64_t i = 0; i < a.rows && !std::isnan(greatest); ++i) {
    const double in_row = kernels().greatest_magnitude(a[i], a.columns);
    if (!std::islessequal(in_row, greatest)) greatest = in_row;
  }
  return greatest;
}

}  // namespace spool::internal
