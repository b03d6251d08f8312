#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/nn/lbfgs.h>
#include <spool/nn/optimizers/check_parameters.h>
#include <spool/nn/optimizers/line_search.h>
#include <spool/nn/optimizers/statistics_log.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>

#include <algorithm>
#include <cmath>
#include <deque>

namespace spool::nn {

using internal::LinePoint;
using internal::PublicCall;

// One call. It works on the parameters that are not frozen as one vector, and stores the optimizer's state only at its
// end. It counts losses and gradients in a power of two near the first gradient, so that their products stay in range.
class Lbfgs::Run {
 public:
  Run(Lbfgs& owner, absl::FunctionRef<Evaluation()> evaluate)
      : owner_(owner), evaluate_(evaluate), iterations_(static_cast<int64_t>(Read(owner.iterations_))) {
    for (size_t i = 0; i < owner.parameters_.size(); ++i) {
      if (owner.parameters_[i].frozen()) continue;
      positions_.push_back(i);
      parameters_.push_back(owner.parameters_[i]);
      before_.push_back(owner.parameters_[i]);
    }
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  // Also if the loss throws.
  ~Run() {
    if (!before_.empty()) AssignAll(parameters_, before_).IgnoreError();
  }

  absl::StatusOr<double> Minimize() {
    if (parameters_.empty()) return ReportError(internal::Invalid("nn::Lbfgs: every parameter is frozen"));
    x_ = Joined(before_);
    LinePoint here = Evaluate(x_);
    const double largest = Largest(here.gradient);
    SPOOL_RETURN_IF_ERROR(status_);
    if (!std::isfinite(here.loss) || !std::isfinite(largest)) {
      return ReportError(internal::Invalid("nn::Lbfgs: the loss or its gradient is not finite at the start"));
    }
    Resume(largest);
    here.loss /= unit_;
    here.gradient /= unit_;

    const LbfgsOptions& options = owner_.options_;
    for (int64_t i = 0; i < options.iterations && Largest(here.gradient) > InUnits(options.gradient_tolerance); ++i) {
      const double earlier = here.loss;
      if (!Iterate(here)) break;
      if (Largest(last_step_) <= options.change_tolerance || earlier - here.loss < InUnits(options.change_tolerance))
        break;
    }
    SPOOL_RETURN_IF_ERROR(status_);
    SPOOL_RETURN_IF_ERROR(Store());
    before_.clear();
    statistics_.Keep();
    return here.loss * unit_;
  }

 private:
  struct Memory {
    Tensor step;
    Tensor change;
    double curvature;
    double change_squared;
  };

  // After a failure, it gives NaN.
  double Read(const Tensor& number) {
    const absl::StatusOr<double> value = number.Item<double>();
    status_.Update(value.status());
    return value.value_or(NAN);
  }
  double Dot(const Tensor& a, const Tensor& b) { return Read(Sum(a * b)); }
  double Largest(const Tensor& x) { return x.size() > 0 ? Read(Max(Abs(x))) : 0; }

  static Tensor Joined(std::vector<Tensor> parts) {
    for (Tensor& part : parts) part = Cast(spool::Flatten(part), DType::kF64);
    return Concat(parts);
  }

  Tensor Joined(const Pieces& pieces) const {
    std::vector<Tensor> parts;
    for (const size_t position : positions_) parts.push_back(pieces[position]);
    return Concat(parts);
  }

  std::vector<Tensor> Split(const Tensor& x) const {
    std::vector<Tensor> parts;
    int64_t start = 0;
    for (const Tensor& like : before_) {
      parts.push_back(Slice(x, 0, start, start + like.size()));
      start += like.size();
    }
    return parts;
  }

  std::vector<Tensor> ValuesAt(const Tensor& x) const {
    std::vector<Tensor> values = Split(x);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = Cast(Reshape(values[i], before_[i].shape()), before_[i].dtype());
    return values;
  }

  // Takes up the state of the earlier calls. `largest` is the largest element of this call's first gradient.
  void Resume(double largest) {
    if (largest > 0) unit_ = std::ldexp(1.0, std::ilogb(largest));
    first_gradient_ = Read(owner_.first_gradient_);
    if (first_gradient_ == 0) first_gradient_ = largest;
    last_step_ = Joined(owner_.last_step_);
    last_gradient_ = Joined(owner_.last_gradient_) / unit_;
    const auto remembered =
        std::clamp<int64_t>(static_cast<int64_t>(Read(owner_.remembered_)), 0, owner_.options_.history);
    for (int64_t i = 0; i < remembered; ++i) Remember(Joined(owner_.steps_[i]), Joined(owner_.changes_[i]) / unit_);
  }

  double InUnits(double tolerance) const { return tolerance * (std::min(first_gradient_, 1.0) / unit_); }

  LinePoint Evaluate(const Tensor& x) {
    status_.Update(AssignAll(parameters_, ValuesAt(x)));
    if (!status_.ok()) return {0, NAN, NAN, x};
    const auto [loss, all] = evaluate_();
    PublicCall call("nn::Lbfgs", loss);
    if (all.size() != owner_.parameters_.size())
      call.Refuse("got ", all.size(), " gradients for ", owner_.parameters_.size(), " parameters");
    std::vector<Tensor> gradients;
    bool reached = false;
    for (size_t i = 0; i < positions_.size() && !call.failed(); ++i) {
      const Tensor& given = all[positions_[i]];
      reached |= given.defined();
      call.Require(gradients.emplace_back(given.defined() ? given : ZerosLike(before_[i])));
      if (gradients[i].shape() != before_[i].shape())
        call.Refuse("gradient ", positions_[i], " is ", given, ", but its parameter is ", before_[i]);
    }
    if (!reached) call.Refuse(internal::kReachesNothing);
    return {0, Read(call.failed() ? call.error() : loss) / unit_, 0, call.failed() ? x : Joined(gradients) / unit_};
  }

  // A pair without positive curvature would let the direction go uphill.
  void Remember(const Tensor& step, const Tensor& change) {
    const Memory memory{step, change, Dot(step, change), Dot(change, change)};
    if (memory.curvature > 1e-10 * std::sqrt(Dot(step, step)) * std::sqrt(memory.change_squared))
      memories_.push_back(memory);
    if (std::ssize(memories_) > owner_.options_.history) memories_.pop_front();
  }

  // The two-loop recursion, which multiplies by the estimate of the inverse Hessian.
  Tensor Direction(const Tensor& gradient) {
    Tensor direction = -gradient;
    std::vector<double> shares(memories_.size());
    for (size_t i = memories_.size(); i-- > 0;) {
      shares[i] = Dot(memories_[i].step, direction) / memories_[i].curvature;
      direction -= shares[i] * memories_[i].change;
    }
    if (!memories_.empty()) direction *= memories_.back().curvature / memories_.back().change_squared;
    for (size_t i = 0; i < memories_.size(); ++i) {
      direction += (shares[i] - Dot(memories_[i].change, direction) / memories_[i].curvature) * memories_[i].step;
    }
    return direction;
  }

  // Gives whether it moved.
  bool Iterate(LinePoint& here) {
    const LbfgsOptions& options = owner_.options_;
    Remember(last_step_, here.gradient - last_gradient_);
    const Tensor direction = Direction(here.gradient);
    // Until a curvature is known, the length of the direction says nothing about that of a good step.
    const double first_step = options.learning_rate / (memories_.empty() ? Read(Sum(Abs(direction))) : 1);
    ++iterations_;
    last_gradient_ = here.gradient;
    here.step = 0;
    here.slope = Dot(here.gradient, direction);
    if (!(here.slope * first_step < -options.learning_rate * InUnits(options.change_tolerance))) return false;

    const auto along = [&](double step) -> absl::StatusOr<LinePoint> {
      LinePoint point = Evaluate(x_ + step * direction);
      point.step = step;
      point.slope = Dot(point.gradient, direction);
      SPOOL_RETURN_IF_ERROR(status_);
      return point;
    };
    absl::StatusOr<LinePoint> found =
        SearchLine(here, first_step, options.change_tolerance / Largest(direction), along);
    if (!found.ok()) return false;
    here = *std::move(found);
    last_step_ = here.step * direction;
    x_ += last_step_;
    return true;
  }

  absl::Status Store() const {
    std::vector<Variable> variables = parameters_;
    std::vector<Tensor> values = ValuesAt(x_);
    const auto add_number = [&](const Variable& variable, Number value) {
      variables.push_back(variable);
      values.push_back(FullLike(variable.cell(), value));
    };
    const auto add_vector = [&](const Pieces& pieces, const Tensor& vector) {
      const std::vector<Tensor> parts = Split(vector);
      for (size_t position = 0, i = 0; position < pieces.size(); ++position) {
        const bool takes_part = i < positions_.size() && positions_[i] == position;
        variables.push_back(pieces[position]);
        values.push_back(takes_part ? parts[i++] : ZerosLike(pieces[position].cell()));
      }
    };
    add_number(owner_.iterations_, iterations_);
    add_number(owner_.remembered_, memories_.size());
    add_number(owner_.first_gradient_, first_gradient_);
    add_vector(owner_.last_step_, last_step_);
    add_vector(owner_.last_gradient_, last_gradient_ * unit_);
    for (size_t i = 0; i < memories_.size(); ++i) {
      add_vector(owner_.steps_[i], memories_[i].step);
      add_vector(owner_.changes_[i], memories_[i].change * unit_);
    }
    return AssignAll(variables, values);
  }

  Lbfgs& owner_;
  absl::FunctionRef<Evaluation()> evaluate_;
  internal::StatisticsLog statistics_;
  absl::Status status_;
  std::vector<size_t> positions_;
  std::vector<Variable> parameters_;
  // Empty once the call has succeeded.
  std::vector<Tensor> before_;
  double unit_ = 1;
  double first_gradient_ = 0;
  Tensor x_;
  Tensor last_step_;
  Tensor last_gradient_;
  int64_t iterations_;
  std::deque<Memory> memories_;
};

Lbfgs::Lbfgs(std::vector<Variable> parameters, const LbfgsOptions& options)
    : parameters_(std::move(parameters)), options_(options) {
  constexpr int64_t kMaxHistory = 10'000;
  PublicCall call("nn::Lbfgs");
  CheckParameters(call, parameters_);
  if (options.history < 1 || options.history > kMaxHistory)
    call.Refuse("the history must be from 1 to ", kMaxHistory, ", but it is ", options.history);
  if (!(options.learning_rate > 0 && options.iterations > 0 && options.gradient_tolerance >= 0 &&
        options.change_tolerance >= 0)) {
    call.Refuse("the learning rate and the iterations must be positive, and the tolerances must not be negative");
  }
  error_ = call.error();
  if (call.failed()) return;

  for (Variable* count : {&iterations_, &remembered_}) *count = Variable(Zeros({}, DType::kI64));
  first_gradient_ = Variable(Zeros({}, DType::kF64));
  for (Pieces* last : {&last_step_, &last_gradient_}) *last = NewPieces();
  for (std::vector<Pieces>* list : {&steps_, &changes_}) {
    while (std::ssize(*list) < options.history) list->push_back(NewPieces());
  }
}

Lbfgs::Pieces Lbfgs::NewPieces() const {
  Pieces pieces;
  for (const Variable& parameter : parameters_) pieces.emplace_back(Zeros(parameter.cell().size(), DType::kF64));
  return pieces;
}

Tensor Lbfgs::Step(absl::FunctionRef<Evaluation()> evaluate) {
  if (error_.defined()) return error_;
  const absl::StatusOr<double> loss = Run(*this, evaluate).Minimize();
  // The handler has seen the error.
  if (!loss.ok()) return MakeTensor<ErrorHandle>(loss.status(), /*seen=*/false);
  const internal::TensorDeviceScope placed(iterations_.cell());
  return Scalar(*loss);
}

void Lbfgs::Visit(Visitor& visit) {
  visit.Buffer("iterations", iterations_);
  visit.Buffer("remembered", remembered_);
  visit.State("first_gradient", first_gradient_, {.listed = false});
  const auto visit_pieces = [&](const std::string& slot, Pieces& pieces) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      visit.State(internal::Text("state.", i, ".", slot), pieces[i],
                  {internal::StateRole::kSlot, parameters_[i], slot});
    }
  };
  visit_pieces("last_step", last_step_);
  visit_pieces("last_gradient", last_gradient_);
  for (size_t i = 0; i < steps_.size(); ++i) {
    visit_pieces(internal::Text("history.", i, ".step"), steps_[i]);
    visit_pieces(internal::Text("history.", i, ".change"), changes_[i]);
  }
}

}  // namespace spool::nn
