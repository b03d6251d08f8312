// The models of NIST's 27 problems in nonlinear regression, for any kind of number.
#pragma once

#include <cmath>
#include <initializer_list>
#include <numbers>

namespace nist {

// Calls fit.Run<the number of parameters>(name, model) for each. A model takes the parameters and the predictors, both
// of which it indexes. It finds exp and the like by the types of their arguments.
template <class Fit>
void ForEachModel(Fit& fit) {
  using std::cos, std::sin;
  using std::numbers::pi;
  // clang-format off
#define NIST_MODEL(count, formula, ...)            \
  for (const char* name : {__VA_ARGS__})           \
    fit.template Run<count>(name, [](const auto& b, const auto& in) { const auto& x = in[0]; return formula; })
  NIST_MODEL(3, b[0] * pow(b[1] + x, -1.0 / b[2]), "Bennett5");
  NIST_MODEL(2, b[0] * (1.0 - exp(-b[1] * x)), "BoxBOD", "Misra1a");
  NIST_MODEL(3, exp(-b[0] * x) / (b[1] + b[2] * x), "Chwirut1", "Chwirut2");
  NIST_MODEL(2, b[0] * pow(x, b[1]), "DanWood");
  NIST_MODEL(9, b[0] + b[1] * cos(2 * pi * x / 12.0) + b[2] * sin(2 * pi * x / 12.0) +
                b[4] * cos(2 * pi * x / b[3]) + b[5] * sin(2 * pi * x / b[3]) +
                b[7] * cos(2 * pi * x / b[6]) + b[8] * sin(2 * pi * x / b[6]), "ENSO");
  NIST_MODEL(3, b[0] / b[1] * exp(-0.5 * (x - b[2]) * (x - b[2]) / (b[1] * b[1])), "Eckerle4");
  NIST_MODEL(8, b[0] * exp(-b[1] * x) + b[2] * exp(-(x - b[3]) * (x - b[3]) / (b[4] * b[4])) +
                b[5] * exp(-(x - b[6]) * (x - b[6]) / (b[7] * b[7])), "Gauss1", "Gauss2", "Gauss3");
  NIST_MODEL(7, (b[0] + b[1] * x + b[2] * (x * x) + b[3] * (x * x * x)) /
                (1.0 + b[4] * x + b[5] * (x * x) + b[6] * (x * x * x)), "Hahn1", "Thurber");
  NIST_MODEL(5, (b[0] + b[1] * x + b[2] * (x * x)) / (1.0 + b[3] * x + b[4] * (x * x)), "Kirby2");
  NIST_MODEL(6, b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x), "Lanczos1", "Lanczos2", "Lanczos3");
  NIST_MODEL(4, b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]), "MGH09");
  NIST_MODEL(3, b[0] * exp(b[1] / (x + b[2])), "MGH10");
  NIST_MODEL(5, b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]), "MGH17");
  NIST_MODEL(2, b[0] * (1.0 - pow(1.0 + b[1] * x / 2.0, -2.0)), "Misra1b");
  NIST_MODEL(2, b[0] * (1.0 - pow(1.0 + 2.0 * b[1] * x, -0.5)), "Misra1c");
  NIST_MODEL(2, b[0] * b[1] * x / (1.0 + b[1] * x), "Misra1d");
  NIST_MODEL(3, b[0] - b[1] * x * exp(-b[2] * in[1]), "Nelson");
  NIST_MODEL(3, b[0] / (1.0 + exp(b[1] - b[2] * x)), "Rat42");
  NIST_MODEL(4, b[0] / pow(1.0 + exp(b[1] - b[2] * x), 1.0 / b[3]), "Rat43");
  // Where b1 is certified as 1.2, the arctangent is the one between 0 and pi.
  NIST_MODEL(4, b[0] - b[1] * x - atan2(b[2], x - b[3]) / pi, "Roszman1");
#undef NIST_MODEL
  // clang-format on
}

}  // namespace nist
