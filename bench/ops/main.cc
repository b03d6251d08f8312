// Times each of calls.inc on every form of its inputs, and prints a line for each, with tabs between: Spool's call, the
// inputs, the form, PyTorch's call and the seconds.
//
// Usage: spool_ops [REGEX]   It is looked for in the first three.
#include <spool/spool.h>

#include <absl/strings/str_split.h>

#include <cstdio>
#include <regex>

#include "../sweeps/race.h"

namespace spool::bench {
namespace {

Generator& Rng() {
  static Generator rng(0);
  return rng;
}

Tensor Written(const Tensor& x, absl::FunctionRef<absl::Status(const Variable&)> write) {
  const Variable variable(x);
  return write(variable).ok() ? variable.Read() : Tensor();
}

struct Call {
  std::string inputs;
  const char* peer;
  const char* text;
  Tensor (*run)(const Tensor& x, const Tensor& y, const Tensor& z);
};

std::vector<Call> Calls() {
  using Input = const Tensor&;
#define CALL(inputs, peer, ...) \
  {inputs, peer, #__VA_ARGS__,  \
   []([[maybe_unused]] Input x, [[maybe_unused]] Input y, [[maybe_unused]] Input z) { return __VA_ARGS__; }},
  return {
#include "calls.inc"
  };
}

Tensor Draw(const std::string& input) {
  const char kind = input[0];
  Shape shape;
  for (const absl::string_view size :
       absl::StrSplit(input.substr(kind == 'i' ? input.find(':') + 1 : 1), 'x', absl::SkipEmpty()))
    shape.push_back(std::stoll(std::string(size)));
  if (kind == 'i') return RandomInteger(shape, 0, std::stoll(input.substr(1)), Rng());
  if (kind == 'c') return ViewAsComplex(RandomNormal(shape.Then(2), Rng()));
  if (kind == 'u') return RandomUniform(shape, Rng(), {.low = 0.1, .high = 0.9});
  const Tensor x = RandomNormal(shape, Rng());
  if (kind == 's') return MatMul(x, Transpose(x)) / (4 * x.dim(-1)) + 0.75 * Eye(x.dim(-1));
  return kind == 'b' ? x > 0 : x;
}

// The same elements, with the second axis last in memory: channels-last. A matrix is column-major.
Tensor Turned(const Tensor& x) {
  const int64_t axis = x.rank() > 2 ? 1 : 0;
  const Tensor moved = MoveAxis(x, axis, -1);
  return MoveAxis(Reshape(Flatten(moved), moved.shape()), -1, axis);
}

// Gives false if the call fails. It leaves out a form that is no other than the plain one.
bool Report(const Call& call, const std::string& form) {
  std::vector<Tensor> inputs;
  bool differs = form == "plain";
  for (const absl::string_view input : absl::StrSplit(call.inputs, ' ', absl::SkipEmpty())) {
    Tensor& x = inputs.emplace_back(Draw(std::string(input)));
    const Tensor plain = x;
    if (form == "turned" && x.rank() > 1) x = Turned(x);
    if ((form == "bf16" || form == "f64") && IsFloating(x.dtype()))
      x = Cast(x, form == "f64" ? DType::kF64 : DType::kBF16);
    differs |= x.handle() != plain.handle();
  }
  inputs.resize(3);
  const auto f = [&](const Tensor& x) { return call.run(x, inputs[1], inputs[2]); };
  Tensor result = f(inputs[0]);
  if (!result.ok()) return false;

  Job job = [&] { f(inputs[0]).status().IgnoreError(); };
  if (form == "grad" && inputs[0].defined() && IsDifferentiable(inputs[0].dtype()) &&
      IsDifferentiable(result.dtype())) {
    result = Cast(RandomNormal(result.shape(), Rng(), {.dtype = RealDType(result.dtype())}), result.dtype());
    job = [&] { Vjp(f, inputs[0]).pullback(result).status().IgnoreError(); };
    differs = true;
  }
  if (differs)
    std::printf("%s\t%s\t%s\t%s\t%g\n", call.text, call.inputs.c_str(), form.c_str(), call.peer, Race({job})[0]);
  return true;
}

}  // namespace
}  // namespace spool::bench

int main(int argc, char** argv) {
  const std::regex wanted(argc > 1 ? argv[1] : "");
  for (const spool::bench::Call& call : spool::bench::Calls()) {
    for (const std::string form : {"plain", "turned", "bf16", "f64", "grad"}) {
      const std::string name = absl::StrCat(call.text, " ", call.inputs, " ", form);
      if (!std::regex_search(name, wanted) || spool::bench::Report(call, form)) continue;
      std::fprintf(stderr, "%s failed\n", name.c_str());
      return 1;
    }
  }
}
