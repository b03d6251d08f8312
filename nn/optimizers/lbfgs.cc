#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/nn/lbfgs.h>
#include <spool/nn/optimizers/check_parameters.h>
#include <spool/nn/optimizers/line_search.h>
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

// One call. It works on all the parameters as one vector, and stores the optimizer's state only at its end.
class Lbfgs::Run {
 public:
  Run(Lbfgs& owner, absl::FunctionRef<Evaluation()> evaluate)
      : owner_(owner),
        evaluate_(evaluate),
        before_(owner.parameters_.begin(), owner.parameters_.end()),
        x_(Joined(before_)),
        last_step_(owner.last_step_),
        last_gradient_(owner.last_gradient_),
        iterations_(static_cast<int64_t>(Read(owner.iterations_))) {
    const auto remembered =
        std::clamp<int64_t>(static_cast<int64_t>(Read(owner.remembered_)), 0, owner.options_.history);
    for (int64_t i = 0; i < remembered; ++i) Remember(owner.steps_[i], owner.changes_[i]);
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  // Also if the loss throws.
  ~Run() {
    if (!before_.empty()) AssignAll(owner_.parameters_, before_).IgnoreError();
  }

  absl::StatusOr<double> Minimize() {
    const LbfgsOptions& options = owner_.options_;
    LinePoint here = Evaluate(x_);
    if (status_.ok() && !(std::isfinite(here.loss) && std::isfinite(Largest(here.gradient)))) {
      return ReportError(internal::Invalid("nn::Lbfgs: the loss or its gradient is not finite at the start"));
    }
    for (int64_t i = 0; i < options.iterations && Largest(here.gradient) > options.gradient_tolerance; ++i) {
      const double earlier = here.loss;
      if (!Iterate(here)) break;
      if (Largest(last_step_) <= options.change_tolerance || earlier - here.loss < options.change_tolerance) break;
    }
    SPOOL_RETURN_IF_ERROR(status_);
    SPOOL_RETURN_IF_ERROR(Store());
    before_.clear();
    return here.loss;
  }

 private:
  struct Memory {
    Tensor step;
    Tensor change;
    double curvature;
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

  std::vector<Tensor> ValuesAt(const Tensor& x) const {
    std::vector<Tensor> values;
    int64_t start = 0;
    for (const Tensor& like : before_) {
      const Tensor part = Cast(Reshape(Slice(x, 0, start, start + like.size()), like.shape()), like.dtype());
      values.push_back(owner_.parameters_[values.size()].frozen() ? like : part);
      start += like.size();
    }
    return values;
  }

  LinePoint Evaluate(const Tensor& x) {
    status_.Update(AssignAll(owner_.parameters_, ValuesAt(x)));
    if (!status_.ok()) return {0, NAN, NAN, x};
    auto [loss, gradients] = evaluate_();
    PublicCall call("nn::Lbfgs", loss);
    if (gradients.size() != before_.size())
      call.Refuse("got ", gradients.size(), " gradients for ", before_.size(), " parameters");
    for (size_t i = 0; i < gradients.size() && !call.failed(); ++i) {
      if (owner_.parameters_[i].frozen()) gradients[i] = ZerosLike(before_[i]);
      call.Require(gradients[i]);
      if (gradients[i].shape() != before_[i].shape())
        call.Refuse("gradient ", i, " is ", gradients[i], ", but its parameter is ", before_[i]);
    }
    return {0, Read(call.failed() ? call.error() : loss), 0, call.failed() ? x : Joined(gradients)};
  }

  // A pair without positive curvature would let the direction go uphill.
  void Remember(const Tensor& step, const Tensor& change) {
    const double curvature = Dot(step, change);
    if (curvature > 1e-10) memories_.push_back({step, change, curvature});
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
    if (!memories_.empty())
      direction *= memories_.back().curvature / Dot(memories_.back().change, memories_.back().change);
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
    const double first_step =
        options.learning_rate * (iterations_++ > 0 ? 1 : std::min(1.0, 1 / Read(Sum(Abs(here.gradient)))));
    last_gradient_ = here.gradient;
    here.step = 0;
    here.slope = Dot(here.gradient, direction);
    if (!(here.slope <= -options.change_tolerance)) return false;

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
    std::vector<Variable> variables = owner_.parameters_;
    std::vector<Tensor> values = ValuesAt(x_);
    const auto add = [&](const Variable& variable, const Tensor& value) {
      variables.push_back(variable);
      values.push_back(value);
    };
    add(owner_.iterations_, FullLike(owner_.iterations_.cell(), iterations_));
    add(owner_.remembered_, FullLike(owner_.remembered_.cell(), memories_.size()));
    add(owner_.last_step_, last_step_);
    add(owner_.last_gradient_, last_gradient_);
    for (size_t i = 0; i < memories_.size(); ++i) {
      add(owner_.steps_[i], memories_[i].step);
      add(owner_.changes_[i], memories_[i].change);
    }
    return AssignAll(variables, values);
  }

  Lbfgs& owner_;
  absl::FunctionRef<Evaluation()> evaluate_;
  absl::Status status_;
  // Empty once the call has succeeded.
  std::vector<Tensor> before_;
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

  int64_t size = 0;
  for (const Variable& parameter : parameters_) size += parameter.cell().size();
  for (Variable* count : {&iterations_, &remembered_}) *count = Variable(Zeros({}, DType::kI64));
  for (Variable* last : {&last_step_, &last_gradient_}) *last = Variable(Zeros(size, DType::kF64));
  for (std::vector<Variable>* list : {&steps_, &changes_}) {
    while (std::ssize(*list) < options.history) list->emplace_back(Zeros(size, DType::kF64));
  }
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
  visit.Buffer("last_step", last_step_);
  visit.Buffer("last_gradient", last_gradient_);
  for (size_t i = 0; i < steps_.size(); ++i) {
    visit.Buffer(internal::Text("history.", i, ".step"), steps_[i]);
    visit.Buffer(internal::Text("history.", i, ".change"), changes_[i]);
  }
}

}  // namespace spool::nn
