#include "tests/under_transforms.h"

namespace spool {
namespace {

OfTensor Pulled(const OfTensor& f) {
  return Grad([f](const Tensor& x) {
    const Tensor y = f(x);
    return Sum(y * Sample(y.shape(), 7, 0.5, 1.5));
  });
}

OfTensor Pushed(const OfTensor& f) {
  return [f](const Tensor& x) { return Jvp(f, x, Sample(x.shape(), 8, 0.5, 1.5, x.dtype())).tangent; };
}

OfTensor Batched(const OfTensor& f) {
  return [f](const Tensor& x) { return Vmap(f)(Stack({x, 1.1 * x, 0.8 * x})); };
}

OfTensor CompiledOf(const OfTensor& f) { return Compile(f); }

Tensor Differences(const OfTensor& f, const Tensor& x) {
  constexpr double kStep = 1e-5;
  std::vector<Tensor> columns;
  for (const Tensor& unit : Unstack(Eye(x.size(), DType::kF64))) {
    const Tensor step = kStep * Reshape(unit, x.shape());
    columns.push_back((f(x + step) - f(x - step)) / (2 * kStep));
  }
  return Reshape(Stack(columns, -1), columns[0].shape().Then(x.shape()));
}

}  // namespace

void ExpectSameUnderTransforms(const OfTensor& f, const OfTensor& reference, const Tensor& x, double tolerance) {
  // Innermost first: gradient, tangent, Vmap and Compile.
  for (const std::string_view letters : {"",    "c",   "v",  "g",  "t",  "gc", "cg", "tc",  "gv",  "vg",
                                         "gvc", "vgc", "tv", "gg", "gt", "tg", "tt", "gtc", "ggc", "gtv"}) {
    OfTensor got = f;
    OfTensor want = reference;
    for (const char letter : letters) {
      const auto transform = letter == 'g' ? Pulled : letter == 't' ? Pushed : letter == 'v' ? Batched : CompiledOf;
      got = transform(got);
      if (letter != 'c') want = transform(want);
    }
    EXPECT_TRUE(Matches(got(x), want(x), tolerance)) << letters;
  }
}

void ExpectDerivativesMatchDifferences(const OfTensor& f, const Tensor& x, double tolerance) {
  for (const OfTensor& g : {f, Pulled(f), Pushed(f)}) {
    const Tensor want = Differences(g, x);
    EXPECT_TRUE(Matches(Jacobian(g)(x), want, tolerance));
    EXPECT_TRUE(Matches(Compile(Jacobian(g, {.mode = JacobianMode::kForward}))(x), want, tolerance));
  }
  EXPECT_TRUE(Matches(Batched(f)(x), Stack({f(x), f(1.1 * x), f(0.8 * x)}), 1e-12));
}

}  // namespace spool
