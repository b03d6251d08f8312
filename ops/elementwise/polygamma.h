// The polygamma functions of one double, which no C library has. Like functors.h, this file has no includes and no
// guard, and needs SPOOL_FUNCTOR. It uses the C functions pow, log, floor, ceil and nan.

struct PolygammaSeries {
  // The Hurwitz zeta function of n + 1 and x >= 0, or minus the digamma function for n = 0. It steps x up to where the
  // Euler-Maclaurin series is exact to rounding.
  SPOOL_FUNCTOR double Zeta(double n, double x) {
    double sum = 0;
    for (; x < 12 + n; x += 1) sum += n == 0 ? 1 / x : n == 1 ? 1 / x / x : pow(x, -n - 1);
    const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
    double tail = 0.5 / x;
    double weight = (n + 1) / (2 * x * x);
    for (int k = 1; k <= 8; ++k) {
      tail += bernoulli[k - 1] * weight;
      weight *= (n + 2 * k) * (n + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return n == 0 ? sum + tail - log(x) : sum + pow(x, -n) * (1 / n + tail);
  }

  SPOOL_FUNCTOR double At(double n, double x) {
    if (!(n >= 0 && n <= 170 && n == floor(n))) return nan("");
    const bool odd = static_cast<int>(n) % 2 == 1;
    double factor = odd ? 1 : -1;
    for (int i = 2; i <= n; ++i) factor *= i;
    if (!(x < 0)) return factor * Zeta(n, x);
    // At a pole, the two sides agree only for odd orders.
    if (x == floor(x)) return odd ? Zeta(n, x - x) : nan("");
    // Summed over all whole shifts of x, the series has period 1. This takes off the terms to the left of x.
    const double mirrored = Zeta(n, ceil(x) - x) - Zeta(n, 1 - x);
    return factor * (Zeta(n, x - floor(x)) + (odd ? mirrored : -mirrored));
  }
};
