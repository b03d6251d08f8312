// MatMul, Linear and its gradient.
#include <spool/backends/cuda/kernels/product.h>
#include <spool/backends/cuda/launchers/axis.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/launchers/products.h>

namespace spool::internal::cuda {
namespace {

using Gelu = ProductCall::Gelu;

bool HasDenseRows(const Array& x) { return x.strides[1] == 1 && x.strides[0] >= x.shape[1]; }

Array WithDenseRows(Job& job, const Array& x) {
  if (!x || HasDenseRows(x)) return x;
  Array copy = job.Scratch({x.dtype, x.shape}, AlignedRows({x.dtype, x.shape}));
  job.Copy(x, copy);
  return copy;
}

bool TryInOneLaunch(Job& job, Product& p) {
  Libraries& libraries = job.gpu().libraries();
  const bool plain = !p.bias && !p.addend && !p.row_sums && p.gelu == Gelu::kNone;
  if (plain || p.a.size() == 0 || p.b.size() == 0 || !libraries.Open(job, CudaLibrary::kCublasLt).ok()) return false;
  for (Array* factor : {&p.a, &p.b}) {
    if (!HasDenseRows(factor->Transposed())) *factor = WithDenseRows(job, *factor);
  }
  if (p.bias) p.bias = job.Dense(p.bias, p.c.dtype);
  p.addend = WithDenseRows(job, p.addend);
  if (p.gelu == Gelu::kSlope) p.before_gelu = WithDenseRows(job, p.before_gelu);
  const ProductCall call{p.gelu, p.a.dtype == DType::kF32 && job.gpu().blas().allows_tf32()};
  return libraries.Run(job, call, {p.a, p.b, p.c, p.bias, p.addend, p.before_gelu, p.row_sums});
}

}  // namespace

void Multiply(Job& job, Product product) {
  if (TryInOneLaunch(job, product)) return;
  const auto& [a, b, c, bias, addend, gelu, before_gelu, row_sums] = product;
  const Array& sum = gelu == Gelu::kApply && before_gelu ? before_gelu : c;
  if (bias && addend) {
    job.Map(ops::kAdd, {bias, addend}, sum);
  } else if (bias || addend) {
    job.Copy(bias ? bias : addend, sum);
  }
  Multiply(job, a, b, sum, bias || addend);
  if (gelu == Gelu::kApply) job.Map(ops::kGeluTanh, {sum}, c);
  if (gelu == Gelu::kSlope) job.Map(ops::kGeluTanhSlope, {before_gelu, c}, c, /*chained=*/true);
  if (row_sums) Reduce(job, ops::kSum, a, 1, row_sums);
}

void LaunchMatMul(Job& job, const Call& call) {
  const Array c = call.output();
  const Shape batch = c.shape.First(c.rank() - 2);
  const auto operand = [&](const Array& x) { return x.Broadcast(batch.Then(x.shape.From(x.rank() - 2))); };
  const Array a = operand(call.input(0));
  const Array b = operand(call.input(1));
  if (IsFloating(c.dtype)) return Multiply(job, a, b, c);
  job.Launch(WholeProductKernel(), Job::Threads(c.size()),
             {batch.Product(), c.shape[batch.size()], c.shape.back(), a.shape.back(), a, b, c});
}

void LaunchLinear(Job& job, const Call& call) {
  Multiply(job, {call.input(0), call.input(1).Transposed(), call.output(),
                 call.op().num_inputs() == 3 ? call.input(2) : Array()});
}

void LaunchLinearGrad(Job& job, const Call& call) {
  Multiply(job, {.a = call.input(0).Transposed(), .b = call.input(1), .c = call.output(0), .row_sums = call.output(1)});
}

}  // namespace spool::internal::cuda
