#include <spool/abstract/context.h>
#include <spool/backends/cuda/launchers/factorisations.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/op_list.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>

namespace spool::internal::cuda {
namespace {

using Kind = FactorCall::Kind;

std::optional<Kind> KindOf(const OpDef& op) {
  switch (op.id) {
    case ops::kCholeskyId: return Kind::kCholesky;
    case ops::kSolveId: return Kind::kSolve;
    case ops::kEighId: return Kind::kEigh;
    case ops::kQrId: return Kind::kQr;
    case ops::kSvdId: return Kind::kSvd;
    default: return std::nullopt;
  }
}

// Its tensors are [batch, ...].
class Factoriser {
 public:
  Factoriser(Job& job, const Tensor& a)
      : job_(job),
        batch_(a.shape().First(a.rank() - 2).Product()),
        dtype_(a.dtype()),
        info_(job.Clone(Array(0, DType::kI32).Broadcast(batch_))) {}

  Tensor Batched(const Tensor& x) const { return Reshape(x, {batch_, x.dim(-2), x.dim(-1)}); }

  // Empty if it is refused.
  TensorList Run(Kind kind, const Tensor& a, const Tensor& b) {
    const int64_t rows = a.dim(1);
    const int64_t columns = a.dim(2);
    const Tensor factors = ByColumns(a);
    switch (kind) {
      case Kind::kCholesky:
        if (!Call(kind, factors, {})) break;
        Expect(Square(Diagonal(factors)) > SmallPivot() * Diagonal(a));
        return {Tril(factors)};
      case Kind::kSolve: {
        const Tensor x = ByColumns(b);
        if (!Call(kind, factors, {x})) break;
        Expect(Min(Abs(Diagonal(factors)), 1) > SmallPivot() * Max(Abs(a), {1, 2}));
        return {x};
      }
      case Kind::kEigh: {
        const Tensor values = job_.Allocate({dtype_, {batch_, rows}});
        return Call(kind, factors, {values}) ? TensorList{values, factors} : TensorList();
      }
      case Kind::kQr: {
        const Tensor r = Matrices(columns, columns);
        return rows >= columns && Call(kind, factors, {r}) ? TensorList{factors, Triu(r)} : TensorList();
      }
      case Kind::kSvd: {
        TensorList parts{Matrices(rows, columns), job_.Allocate({dtype_, {batch_, columns}}),
                         Matrices(columns, columns)};
        return Call(kind, factors, parts) ? parts : TensorList();
      }
    }
    return {};
  }

  bool Trusts(absl::Span<const Tensor> inputs_and_results) {
    Expect(info_ == 0);
    Expect(AllFinite(inputs_and_results));
    return trusted_.Item<bool>().value_or(false);
  }

 private:
  double SmallPivot() const { return dtype_ == DType::kF64 ? 1e-6 : 1e-3; }
  void Expect(const Tensor& conditions) {
    trusted_ = trusted_.defined() ? trusted_ && All(conditions) : All(conditions);
  }

  Tensor Matrices(int64_t rows, int64_t columns) const {
    const Shape shape{batch_, rows, columns};
    return job_.Allocate({dtype_, shape}, StridesIn(shape, {0, 2, 1}));
  }

  Tensor ByColumns(const Tensor& x) const {
    job_.Note(x.status());
    Tensor copy = Matrices(x.dim(1), x.dim(2));
    if (job_.ok()) job_.Copy(Array(x), Array(copy));
    return copy;
  }

  bool Call(Kind kind, const Tensor& matrices, absl::Span<const Tensor> others) const {
    if (!job_.ok()) return false;
    std::array<Array, FactorCall::kCount> arrays{Array(matrices), Array(info_)};
    for (size_t i = 0; i < others.size(); ++i) arrays[FactorCall::kSecond + i] = Array(others[i]);
    return job_.gpu().libraries().Run(job_, FactorCall{kind}, arrays) && job_.ok();
  }

  Job& job_;
  int64_t batch_;
  DType dtype_;
  Tensor info_;
  Tensor trusted_;
};

}  // namespace

bool TryFactorise(Job& job, const AbstractOperation& op, absl::Span<Tensor> results) {
  // The CPU is done with so little before the library's launches are.
  constexpr int64_t kFewElements = 1024;
  const std::optional<Kind> kind = KindOf(op.def());
  const Tensor& given = op.input(0);
  const Tensor& last = op.input(op.num_inputs() - 1);
  if (!kind.has_value() || IsHalf(given.dtype()) || given.size() < kFewElements || last.size() == 0 ||
      !job.gpu().libraries().Open(job, CudaLibrary::kCusolver).ok()) {
    return false;
  }

  const ContextScope here(op.context());
  const OriginScope named(op.origin());
  Factoriser factoriser(job, given);
  Tensor a = factoriser.Batched(given);
  if (kind == Kind::kCholesky || kind == Kind::kEigh) a = 0.5 * a + 0.5 * Transpose(a);
  const bool turned = kind == Kind::kSvd && a.dim(1) < a.dim(2);
  TensorList found = factoriser.Run(*kind, turned ? Transpose(a) : a, factoriser.Batched(last));
  if (found.empty()) return false;
  if (turned) found = {Transpose(found[2]), found[1], Transpose(found[0])};
  const Shape leading = given.shape().First(given.rank() - 2);
  for (size_t i = 0; i < results.size(); ++i) results[i] = Reshape(found[i], leading.Then(found[i].shape().From(1)));
  found.push_back(a);
  return factoriser.Trusts(found) && std::ranges::all_of(results, &Tensor::ok);
}

}  // namespace spool::internal::cuda
