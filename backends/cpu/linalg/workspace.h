// The f64 matrices that factorisations work on, and the products that do most of their work.
#pragma once

#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/strided_copy.h>

#include <limits>

namespace spool::internal {

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

using Doubles = PooledVector<double>;
using Indices = PooledVector<int64_t>;

// Some dense rows of a matrix that lies elsewhere.
struct Block {
  double* operator[](int64_t row) const { return data + row * stride; }
  Block Part(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {data + row * stride + column, height, width, stride};
  }
  Block From(int64_t row, int64_t column) const { return Part(row, column, rows - row, columns - column); }
  Block Rows(int64_t first, int64_t count) const { return Part(first, 0, count, columns); }

  MatrixView<double> view() const { return {data, stride, 1}; }
  RowSet<double> row_set() const { return {data, stride, rows, columns}; }
  AnyMatrix any() const { return {data, DType::kF64, stride, 1}; }

  void Fill(double value) const;
  void SetIdentity() const;
  void Scale(double factor) const;

  double* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

// A block with memory of its own, which starts unwritten.
class Matrix : public Block {
 public:
  // Throws std::bad_alloc.
  Matrix(const CpuDevice& device, int64_t height, int64_t width);

 private:
  Doubles small_;
  Buffer large_;
};

// The power of two that brings `magnitude` near 1, within limits.
double ScaleFor(double magnitude);

// For one task. The same steps give the same bits, whether or not it may use more threads.
class Workspace {
 public:
  Workspace(const CpuDevice& device, bool spreads) : device_(device), spreads_(spreads) {}

  const SimdKernels& simd() const { return device_.simd(); }
  const LinalgKernels& kernels() const { return simd().linalg; }
  const RowKernels<double>& row_kernels() const { return simd().f64.rows; }

  // All of these may throw std::bad_alloc.
  Matrix Allocate(int64_t rows, int64_t columns) const { return {device_, rows, columns}; }
  Matrix Identity(int64_t rows, int64_t columns) const;
  Matrix Load(AnyMatrix from, int64_t rows, int64_t columns) const;
  void Copy(AnyMatrix from, const Block& to) const { ConvertMatrix(simd(), to.rows, to.columns, from, to.any()); }

  // c = a b, or c += a b, and c -= a b, where a has `depth` columns.
  void Multiply(const Block& c, MatrixView<double> a, MatrixView<double> b, int64_t depth,
                bool accumulate = false) const;
  void Subtract(const Block& c, MatrixView<double> a, MatrixView<double> b, int64_t depth) const;

  double Dot(const double* x, const double* y, int64_t count) const;
  // NaN if an element is.
  double GreatestMagnitude(const Block& a) const;

 private:
  const CpuDevice& device_;
  bool spreads_;
};

}  // namespace spool::internal
