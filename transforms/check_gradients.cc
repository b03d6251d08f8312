// A higher order is checked as the first order of a function that computes a derivative. The direction of that
// derivative is one more input, so that a rule's dependence on its cotangent is checked too.
#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/base/message.h>
#include <spool/ops/cast.h>
#include <spool/ops/complex.h>
#include <spool/ops/create.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/random.h>
#include <spool/ops/reduce.h>
#include <spool/ops/slice.h>
#include <spool/tape/recording.h>
#include <spool/transforms/check_gradients.h>
#include <spool/transforms/jvp.h>

#include <absl/strings/str_format.h>

#include <cmath>
#include <functional>
#include <string>

namespace spool::internal {
namespace {

constexpr char kCheckerName[] = "CheckGradients";

// A function of f64 tensors, with what to call them in a report.
struct Subject {
  std::function<TensorList(TensorList)> f;
  TensorList inputs;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  // The modes that made it, innermost last: " over reverse over forward".
  std::string modes = {};
  int order = 1;
};

// All the elements of some tensors, as one vector.
Tensor Joined(const TensorList& tensors) {
  TensorList flat;
  for (const Tensor& tensor : tensors) flat.push_back(Reshape(tensor, tensor.size()));
  return Concat(flat);
}

// The reverse of Joined.
TensorList Parted(const Tensor& vector, const TensorList& like) {
  TensorList parts;
  int64_t start = 0;
  for (const Tensor& tensor : like) {
    parts.push_back(Reshape(Slice(vector, 0, start, start + tensor.size()), tensor.shape()));
    start += tensor.size();
  }
  return parts;
}

// "element [1,2] of input 0", for a position in the joined tensors.
std::string ElementName(int64_t position, const TensorList& tensors, const std::vector<std::string>& names) {
  size_t which = 0;
  for (; position >= tensors[which].size(); ++which) position -= tensors[which].size();
  Dims index = tensors[which].shape();
  for (int axis = index.size() - 1; axis >= 0; --axis) position /= std::exchange(index[axis], position % index[axis]);
  return Text("element ", index, " of ", names[which]);
}

TensorList Pushed(const Subject& subject, const TensorList& inputs, const TensorList& tangents,
                  const CheckGradientsOptions& options) {
  const auto flat = [&](absl::Span<Tensor> duals) { return subject.f({duals.begin(), duals.end()}); };
  return FlatJvp(kCheckerName, flat, inputs, tangents, {.registry = options.registry}).tangent;
}

TensorList Pulled(const Subject& subject, TensorList inputs, const TensorList& cotangents,
                  const CheckGradientsOptions& options) {
  Recording recording(kCheckerName, {.registry = options.registry});
  recording.Watch(inputs);
  return recording.PullBack(recording.Run([&] { return subject.f(inputs); }), cotangents);
}

// The first derivative of one subject, as a matrix between its joined inputs and its joined outputs.
class Checker {
 public:
  Checker(const Subject& subject, const CheckGradientsOptions& options, Generator& generator)
      : subject_(subject),
        options_(options),
        generator_(generator),
        outputs_(subject.f(subject.inputs)),
        x_(Joined(subject.inputs)),
        y_(Joined(outputs_)) {}

  absl::Status Run() {
    SPOOL_RETURN_IF_ERROR(y_.status());
    const Tensor tangent = Direction(x_);
    const Tensor cotangent = Direction(y_);
    const Tensor quotient = Quotient(tangent);
    if (options_.forward) SPOOL_RETURN_IF_ERROR(Compare(Mode::kForward, Forward(tangent), quotient, Abs(quotient)));
    if (options_.reverse) {
      const Tensor terms = cotangent * quotient;
      SPOOL_RETURN_IF_ERROR(
          Compare(Mode::kReverse, Sum(Reverse(cotangent) * tangent), Sum(terms), Sqrt(Sum(Square(terms)))));
    }
    if (subject_.order == options_.order) return absl::OkStatus();
    if (options_.forward) SPOOL_RETURN_IF_ERROR(Checker(Derived(Mode::kForward), options_, generator_).Run());
    return options_.reverse ? Checker(Derived(Mode::kReverse), options_, generator_).Run() : absl::OkStatus();
  }

 private:
  enum class Mode : uint8_t { kForward, kReverse };

  static const char* NameOf(Mode mode) { return mode == Mode::kForward ? "forward" : "reverse"; }
  static Tensor Unit(const Tensor& like, int64_t position) {
    const TensorDeviceScope placed(like);
    return Cast(Arange(like.size()) == position, DType::kF64);
  }
  static double At(const Tensor& vector, int64_t position) {
    return Select(Flatten(vector), 0, position).Item<double>().value_or(NAN);
  }

  // No entry is near zero, so every element of the matrix counts.
  Tensor Direction(const Tensor& like) const {
    const TensorDeviceScope placed(like);
    const Tensor draw = RandomUniform(like.shape(), generator_, {.low = -0.5, .high = 0.5, .dtype = DType::kF64});
    return draw + Where(draw < 0, -0.5, 0.5);
  }

  Tensor Quotient(const Tensor& tangent) const {
    const auto at = [&](double step) { return Joined(subject_.f(Parted(x_ + step * tangent, subject_.inputs))); };
    const Tensor ahead = at(options_.step);
    const Tensor behind = at(-options_.step);
    // An output that stays infinite has not moved.
    return Where(ahead == behind, 0, (ahead - behind) / (2 * options_.step));
  }
  Tensor Forward(const Tensor& tangent) const {
    return Joined(Pushed(subject_, subject_.inputs, Parted(tangent, subject_.inputs), options_));
  }
  Tensor Reverse(const Tensor& cotangent) const {
    return Joined(Pulled(subject_, subject_.inputs, Parted(cotangent, outputs_), options_));
  }

  // The position of the first entry that is out of tolerance, or -1.
  absl::StatusOr<int64_t> FirstMiss(const Tensor& got, const Tensor& want, const Tensor& scale) const {
    const Tensor misses = Flatten(!(Abs(got - want) <= options_.atol + options_.rtol * scale));
    const TensorDeviceScope placed(misses);
    return (ArgMax(Concat({Zeros(1, DType::kBool), misses}), 0) - 1).Item<int64_t>();
  }

  absl::Status Compare(Mode mode, const Tensor& got, const Tensor& want, const Tensor& scale) const {
    const absl::StatusOr<int64_t> miss = FirstMiss(got, want, scale);
    if (!miss.ok() || *miss < 0) return miss.status();
    // Only now is it worth going through the matrix, to find an element to name.
    TensorList rows;
    for (int64_t row = 0; row < y_.size() && mode == Mode::kReverse; ++row) rows.push_back(Reverse(Unit(y_, row)));
    const Tensor matrix = rows.empty() ? Tensor() : Stack(rows);
    for (int64_t column = 0; column < x_.size(); ++column) {
      const Tensor entries = matrix.defined() ? Select(matrix, 1, column) : Forward(Unit(x_, column));
      const Tensor quotients = Quotient(Unit(x_, column));
      const int64_t row = FirstMiss(entries, quotients, Abs(quotients)).value_or(-1);
      if (row < 0) continue;
      return Report(mode,
                    Text("of ", ElementName(row, outputs_, subject_.output_names), " with respect to ",
                         ElementName(column, subject_.inputs, subject_.input_names)),
                    At(entries, row), At(quotients, row));
    }
    return Report(mode, "along a random direction, although each element alone is right,", At(got, *miss),
                  At(want, *miss));
  }

  absl::Status Report(Mode mode, const std::string& which, double got, double want) const {
    return ReportError(absl::FailedPreconditionError(
        absl::StrFormat("%s: at order %d (%s%s), the derivative %s is %.9g, but finite differences give %.9g",
                        kCheckerName, subject_.order, NameOf(mode), subject_.modes, which, got, want)));
  }

  Subject Derived(Mode mode) const {
    const bool forward = mode == Mode::kForward;
    Subject derived{.f = {},
                    .inputs = subject_.inputs,
                    .input_names = subject_.input_names,
                    .output_names = {},
                    .modes = Text(" over ", NameOf(mode), subject_.modes),
                    .order = subject_.order + 1};
    for (const Tensor& tensor : forward ? subject_.inputs : outputs_) derived.inputs.push_back(Direction(tensor));
    for (const std::string& name : forward ? subject_.input_names : subject_.output_names) {
      derived.input_names.push_back((forward ? "the tangent of " : "the cotangent of ") + name);
    }
    for (const std::string& name : forward ? subject_.output_names : subject_.input_names) {
      derived.output_names.push_back((forward ? "the tangent of " : "the gradient of ") + name);
    }
    derived.f = [this, forward](const TensorList& all) {
      const auto split = all.begin() + std::ssize(subject_.inputs);
      return forward ? Pushed(subject_, {all.begin(), split}, {split, all.end()}, options_)
                     : Pulled(subject_, {all.begin(), split}, {split, all.end()}, options_);
    };
    return derived;
  }

  const Subject& subject_;
  const CheckGradientsOptions& options_;
  Generator& generator_;
  TensorList outputs_;
  Tensor x_;
  Tensor y_;
};

template <class... Parts>
absl::Status Refuse(const Parts&... parts) {
  return ReportError(Invalid(kCheckerName, ": ", parts...));
}

}  // namespace

absl::Status FlatCheckGradients(FlatFunction f, absl::Span<const Tensor> inputs, const CheckGradientsOptions& options) {
  if (options.order < 1 || !(options.step > 0) || !(options.forward || options.reverse)) {
    return Refuse("needs an order of at least 1, a positive step, and at least one mode");
  }
  const auto floating = [](const Tensor& tensor) { return tensor.defined() && IsDifferentiable(tensor.dtype()); };
  const auto as_real = [](const Tensor& tensor) { return IsComplex(tensor.dtype()) ? ViewAsReal(tensor) : tensor; };
  Subject subject;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!floating(inputs[i])) continue;
    subject.inputs.push_back(Cast(as_real(inputs[i]), DType::kF64));
    subject.input_names.push_back(Text("input ", i));
  }
  const auto whole = [&](const TensorList& varied) {
    TensorList arguments(inputs.begin(), inputs.end());
    auto next = varied.begin();
    for (Tensor& argument : arguments) {
      if (floating(argument)) argument = IsComplex(argument.dtype()) ? ViewAsComplex(*next++) : *next++;
    }
    TensorList outputs = f(absl::MakeSpan(arguments));
    std::ranges::transform(outputs, outputs.begin(), as_real);
    return outputs;
  };
  subject.f = [&](const TensorList& varied) {
    TensorList outputs = whole(varied);
    std::erase_if(outputs, std::not_fn(floating));
    return outputs;
  };

  const TensorList outputs = whole(subject.inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!floating(outputs[i])) continue;
    SPOOL_RETURN_IF_ERROR(outputs[i].status());
    if (outputs[i].dtype() != DType::kF64) {
      return Refuse("output ", i, " is ", outputs[i], ", but the function must compute in f64");
    }
    subject.output_names.push_back(Text("output ", i));
  }
  if (subject.inputs.empty() || subject.output_names.empty()) {
    return Refuse("needs a floating input and a floating output");
  }
  Generator generator(options.seed);
  return Checker(subject, options, generator).Run();
}

}  // namespace spool::internal
