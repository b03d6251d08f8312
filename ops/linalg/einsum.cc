#include <spool/abstract/execution/public_call.h>
#include <spool/base/quoting.h>
#include <spool/ops/cast.h>
#include <spool/ops/einsum.h>
#include <spool/ops/layout.h>
#include <spool/ops/linalg.h>
#include <spool/ops/math.h>
#include <spool/ops/rearrange.h>
#include <spool/ops/reduce.h>

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <string>

namespace spool {
namespace {

using internal::Invalid;
using internal::PooledVector;

// A label is a letter, or for an axis of "..." a number below kMaxRank. Those are aligned at their end.
using Labels = Dims;
constexpr int kNumLabels = 128;

struct Term {
  Tensor tensor;
  Labels labels;
};

int64_t IndexOf(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

template <class Test>
Labels Those(const Labels& labels, Test test) {
  Labels chosen;
  for (const int64_t label : labels) {
    if (test(label)) chosen.push_back(label);
  }
  return chosen;
}

// Gives "..." as many axes as `dots` says for the number of letters.
template <class Dots>
absl::Status ParseLabels(std::string_view text, Dots dots, Labels& labels) {
  int64_t gap = -1;
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::ascii_isalpha(text[i])) {
      labels.push_back(text[i]);
    } else if (gap < 0 && text.substr(i, 3) == "...") {
      gap = labels.size();
      i += 2;
    } else if (text[i] != ' ') {
      return Invalid("an axis must be a letter, or part of a single \"...\"");
    }
  }
  if (gap >= 0 && !labels.overflowed()) {
    labels = labels.First(gap)
                 .Then(Labels::Iota(kMaxRank).From(kMaxRank - std::max(dots(labels.size()), 0)))
                 .Then(labels.From(gap));
  }
  return labels.overflowed() ? Invalid("a tensor can have at most ", kMaxRank, " axes") : absl::OkStatus();
}

class Contraction {
 public:
  absl::Status Parse(std::string_view equation, absl::Span<const Tensor> operands) {
    const size_t arrow = equation.find("->");
    std::string_view left = equation.substr(0, arrow);
    const size_t count = std::ranges::count(left, ',') + 1;
    if (count != operands.size()) return Invalid("it has ", count, " operands, but got ", operands.size());
    sizes_.fill(1);
    for (const Tensor& operand : operands) {
      const std::string_view text = left.substr(0, left.find(','));
      left.remove_prefix(std::min(text.size() + 1, left.size()));
      SPOOL_RETURN_IF_ERROR(AddOperand(text, operand));
    }
    const Labels dots = Those(Labels::Iota(kMaxRank), [&](int64_t label) { return uses_[label] > 0; });
    if (arrow == std::string_view::npos) {
      result_ = dots;
      for (int label = kMaxRank; label < kNumLabels; ++label) {
        if (uses_[label] == 1) result_.push_back(label);
      }
      return internal::CheckShape(ShapeOf(result_));
    }
    SPOOL_RETURN_IF_ERROR(ParseLabels(
        equation.substr(arrow + 2), [&](int) { return dots.size(); }, result_));
    for (const int64_t label : result_) {
      if (uses_[label] > 0 && std::ranges::count(result_, label) == 1) continue;
      return Invalid("each letter of the result must be in an operand, and in the result only once");
    }
    return internal::CheckShape(ShapeOf(result_));
  }

  Tensor Run() {
    DType dtype = DType::kBool;
    for (const Term& term : terms_) dtype = Promote(dtype, term.tensor.dtype());
    // As in Sum, adding up the integers of a lone operand gives i64.
    const bool sums = terms_.size() == 1 &&
                      std::ranges::any_of(terms_[0].labels, [&](int64_t label) { return !result_.Contains(label); });
    if (sums && !IsDifferentiable(dtype)) dtype = DType::kI64;
    const DType wide = dtype == DType::kBool ? DType::kI64 : Widened(dtype);
    for (Term& term : terms_) Simplify(term, wide);
    while (terms_.size() > 1) ContractCheapest();
    const Labels kept = Those(result_, [&](int64_t label) { return terms_[0].labels.Contains(label); });
    SumUnused(terms_[0], terms_[0]);
    return Cast(Reshape(Arranged(terms_[0], kept), ShapeOf(result_)), dtype);
  }

 private:
  absl::Status AddOperand(std::string_view text, const Tensor& operand) {
    Labels labels;
    SPOOL_RETURN_IF_ERROR(ParseLabels(
        text, [&](int letters) { return operand.rank() - letters; }, labels));
    if (labels.size() != operand.rank()) return Invalid("it gives ", labels.size(), " axes to ", operand);
    for (int axis = 0; axis < labels.size(); ++axis) {
      const int64_t size = operand.dim(axis);
      int64_t& known = sizes_[labels[axis]];
      if (size != operand.dim(IndexOf(labels, labels[axis])) || (size != 1 && known != 1 && size != known)) {
        return Invalid("axis ", axis, " of ", operand, " does not match the others with its name");
      }
      if (size != 1) known = size;
      ++uses_[labels[axis]];
    }
    terms_.push_back({operand, labels});
    return absl::OkStatus();
  }

  Shape ShapeOf(Labels labels) const {
    for (int64_t& label : labels) label = sizes_[label];
    return labels;
  }

  static Tensor Arranged(const Term& term, Labels order) {
    for (int64_t& label : order) label = IndexOf(term.labels, label);
    return Permute(term.tensor, order);
  }

  // Leaves each label once, and at its full size: an axis of size 1 is dropped, which broadcasts it.
  void Simplify(Term& term, DType dtype) const {
    term.labels = Those(term.labels, [&](int64_t label) { return term.tensor.dim(IndexOf(term.labels, label)) != 1; });
    term.tensor = Reshape(Cast(term.tensor, dtype), ShapeOf(term.labels));
    for (int later = term.labels.size() - 1; later > 0; --later) {
      const int64_t first = IndexOf(term.labels, term.labels[later]);
      if (first == later) continue;
      term.tensor = MoveAxis(Diagonal(MoveAxis(MoveAxis(term.tensor, later, -1), first, -1)), -1, first);
      term.labels = term.labels.Without(later);
    }
  }

  // Whether the result, or a term other than these two, has the label.
  bool Needed(int64_t label, const Term& a, const Term& b) const {
    return result_.Contains(label) || std::ranges::any_of(terms_, [&](const Term& term) {
             return &term != &a && &term != &b && term.labels.Contains(label);
           });
  }

  void SumUnused(Term& term, const Term& partner) const {
    const auto needed = [&](int64_t label) {
      return Needed(label, term, term) || (&partner != &term && partner.labels.Contains(label));
    };
    const Axes axes = Those(Axes::Iota(term.labels.size()), [&](int64_t axis) { return !needed(term.labels[axis]); });
    if (!axes.empty()) term = {Cast(Sum(term.tensor, axes), term.tensor.dtype()), Those(term.labels, needed)};
  }

  // Replaces the last term and the partner with which it gives the smallest tensor by their product.
  void ContractCheapest() {
    Term& b = terms_.back();
    const auto size_with = [&](const Term& a) {
      double size = 1;
      for (int label = 0; label < kNumLabels; ++label) {
        const bool has = a.labels.Contains(label) || b.labels.Contains(label);
        if (has && Needed(label, a, b)) size *= static_cast<double>(sizes_[label]);
      }
      return size;
    };
    Term& a = *std::ranges::min_element(terms_.begin(), terms_.end() - 1, {}, size_with);
    SumUnused(a, b);
    SumUnused(b, a);
    const Labels batch =
        Those(a.labels, [&](int64_t label) { return b.labels.Contains(label) && Needed(label, a, b); });
    const Labels inner = Those(a.labels, [&](int64_t label) { return !Needed(label, a, b); });
    const Labels rows = Those(a.labels, [&](int64_t label) { return !b.labels.Contains(label); });
    const Labels columns = Those(b.labels, [&](int64_t label) { return !a.labels.Contains(label); });
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      const Shape shape{ShapeOf(batch).Product(), ShapeOf(down).Product(), ShapeOf(across).Product()};
      return Reshape(Arranged(term, batch.Then(down).Then(across)), shape);
    };
    const Tensor left = matrices(a, rows, inner);
    const Tensor right = matrices(b, inner, columns);
    a.labels = batch.Then(rows).Then(columns);
    a.tensor = Reshape(inner.empty() ? left * right : MatMul(left, right), ShapeOf(a.labels));
    terms_.pop_back();
  }

  PooledVector<Term> terms_;
  Labels result_;
  std::array<int64_t, kNumLabels> sizes_;
  std::array<int, kNumLabels> uses_ = {};
};

}  // namespace

Tensor Einsum(std::string_view equation, absl::Span<const Tensor> operands) {
  // Choosing the order of the products takes a time that grows quickly with their number.
  constexpr size_t kMaxOperands = 256;
  internal::PublicCall call("Einsum");
  for (const Tensor& operand : operands) call.Require(operand);
  if (operands.size() > kMaxOperands)
    call.Refuse("takes at most ", kMaxOperands, " operands, but got ", operands.size());
  if (call.failed()) return call.error();
  Contraction contraction;
  if (const absl::Status status = contraction.Parse(equation, operands); !status.ok()) {
    return call.Refuse("cannot use ", internal::Quoted(equation), ": ", status.message());
  }
  return contraction.Run();
}

}  // namespace spool
