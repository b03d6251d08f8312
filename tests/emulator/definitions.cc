#include "tests/emulator/definitions.h"

#include <spool/abstract/tensors/convert.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/ops/create.h>
#include <spool/ops/factorisation.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>
#include <vector>

namespace spool::emulator {
namespace {

using namespace internal::cuda;  // NOLINT(google-build-using-namespace)
using Arrays = absl::Span<const Array>;
using Numbers = std::vector<double>;

char* ElementAt(const Array& array, int64_t position) {
  int64_t offset = 0;
  for (int axis = array.rank() - 1; axis >= 0; position /= array.shape[axis--])
    offset += position % array.shape[axis] * array.strides[axis];
  return array.as<char>() + offset * SizeOf(array.dtype);
}

// Both in row-major order.
Numbers Read(const Array& array) {
  Numbers numbers(array ? array.size() : 0);
  for (int64_t i = 0; i < std::ssize(numbers); ++i)
    internal::ConvertElements(array.dtype, ElementAt(array, i), DType::kF64, &numbers[i], 1);
  return numbers;
}

void Write(const Array& array, const Numbers& numbers) {
  for (int64_t i = 0; array && i < array.size(); ++i)
    internal::ConvertElements(DType::kF64, &numbers[i], array.dtype, ElementAt(array, i), 1);
}

void Define(const ProductCall& call, Arrays arrays) {
  using enum ProductCall::Position;
  const Numbers a = Read(arrays[kA]), b = Read(arrays[kB]), bias = Read(arrays[kBias]);
  const int64_t rows = arrays[kC].shape[0], columns = arrays[kC].shape[1], inner = arrays[kA].shape[1];
  Numbers c = arrays[kAddend] ? Read(arrays[kAddend]) : Numbers(rows * columns);
  Numbers sums(rows);
  for (int64_t i = 0; i < rows * inner; ++i) {
    sums[i / inner] += a[i];
    for (int64_t j = 0; j < columns; ++j) c[i / inner * columns + j] += a[i] * b[i % inner * columns + j];
  }
  for (size_t i = 0; i < c.size() && !bias.empty(); ++i) c[i] += bias[i % columns];
  const auto gelu = [](double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); };
  if (call.gelu == ProductCall::Gelu::kApply) {
    Write(arrays[kBeforeGelu], c);
    std::ranges::transform(c, c.begin(), gelu);
  } else if (call.gelu == ProductCall::Gelu::kSlope) {
    std::ranges::transform(c, Read(arrays[kBeforeGelu]), c.begin(),
                           [&](double g, double x) { return g * (gelu(x + 1e-6) - gelu(x - 1e-6)) / 2e-6; });
  }
  Write(arrays[kC], c);
  Write(arrays[kRowSums], sums);
}

void Define(const ConvCall& call, Arrays arrays) {
  using enum ConvCall::Position;
  std::array<Numbers, 3> all{Read(arrays[kX]), Read(arrays[kWeight]), Read(arrays[kY])};
  std::ranges::fill(all[call.result], 0);
  auto& [x, weight, y] = all;
  const Shape &xs = arrays[kX].shape, &ws = arrays[kWeight].shape, &ys = arrays[kY].shape;
  const int64_t pixels = xs.From(2).Product(), taps = ws.From(2).Product(), windows = ys.From(2).Product();
  for (int64_t pair = 0; pair < windows * taps; ++pair) {
    int64_t pixel = 0;
    bool inside = true;
    for (int axis = 2; axis < xs.size(); ++axis) {
      const int64_t window = pair / taps / ys.From(axis + 1).Product() % ys[axis];
      const int64_t tap = pair % taps / ws.From(axis + 1).Product() % ws[axis];
      const int64_t source = window * call.stride[axis - 2] - call.padding[axis - 2] + tap * call.dilation[axis - 2];
      inside &= source >= 0 && source < xs[axis];
      pixel = pixel * xs[axis] + source;
    }
    for (int64_t plane = 0; plane < ys[0] * ys[1] && inside; ++plane) {
      const int64_t filter = plane % ys[1];
      const int64_t first = plane / ys[1] * xs[1] + filter / (ws[0] * ws[1] / xs[1]) * ws[1];
      for (int64_t channel = 0; channel < ws[1]; ++channel) {
        double &of_x = x[(first + channel) * pixels + pixel],
               &of_weight = weight[(filter * ws[1] + channel) * taps + pair % taps];
        double& of_y = y[plane * windows + pair / taps];
        if (call.result == kY) of_y += of_x * of_weight;
        if (call.result == kX) of_x += of_y * of_weight;
        if (call.result == kWeight) of_weight += of_x * of_y;
      }
    }
  }
  Write(arrays[call.result], all[call.result]);
}

// The gradient trusts the result and the log sums that it is given, as cuDNN's does.
void Define(const AttentionCall& call, Arrays arrays) {
  using enum AttentionCall::Position;
  const Numbers q = Read(arrays[kQuery]), k = Read(arrays[kKey]), v = Read(arrays[kValue]),
                g = Read(arrays[kCotangent]);
  const bool backward = !g.empty();
  const Shape& shape = arrays[kQuery].shape;
  const int64_t queries = shape[2], width = shape[3], keys = arrays[kKey].shape[2], out = arrays[kValue].shape[3];
  const int64_t rows = std::ssize(q) / width;
  Numbers y = backward ? Read(arrays[kResult]) : Numbers(rows * out),
          log_sums = backward ? Read(arrays[kLogSums]) : Numbers(rows);
  Numbers of_q(q.size()), of_k(k.size()), of_v(v.size());
  const auto dot = [](const double* a, const double* b, int64_t count) {
    return std::inner_product(a, a + count, b, 0.0);
  };
  const auto add = [](double* to, double factor, const double* from, int64_t count) {
    for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
  };
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row / queries / (shape[1] / arrays[kKey].shape[1]) * keys;
    const int64_t reach = call.mask == AttentionCall::Mask::kNone     ? keys
                          : call.mask == AttentionCall::Mask::kCausal ? 0
                                                                      : keys - queries;
    Numbers scores(std::min(keys, row % queries + reach + 1));
    for (size_t j = 0; j < scores.size(); ++j)
      scores[j] = call.scale * dot(&q[row * width], &k[(first + j) * width], width);
    if (!backward) {
      const double top = std::ranges::max(scores);
      log_sums[row] = top + std::log(std::accumulate(scores.begin(), scores.end(), 0.0,
                                                     [&](double sum, double s) { return sum + std::exp(s - top); }));
    }
    for (int64_t key = first; key < first + std::ssize(scores); ++key) {
      const double weight = std::exp(scores[key - first] - log_sums[row]);
      if (!backward) {
        add(&y[row * out], weight, &v[key * out], out);
        continue;
      }
      const double of_score =
          call.scale * weight * (dot(&g[row * out], &v[key * out], out) - dot(&g[row * out], &y[row * out], out));
      add(&of_v[key * out], weight, &g[row * out], out);
      add(&of_q[row * width], of_score, &k[key * width], width);
      add(&of_k[key * width], of_score, &q[row * width], width);
    }
  }
  if (!backward) Write(arrays[kResult], y);
  if (!backward) Write(arrays[kLogSums], log_sums);
  Write(arrays[kOfQuery], of_q);
  Write(arrays[kOfKey], of_k);
  Write(arrays[kOfValue], of_v);
}

// These two give whether they succeeded.
bool FactorCholesky(Numbers& a, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const double rest = a[i * n + j] - std::inner_product(&a[i * n], &a[i * n + j], &a[j * n], 0.0);
      if (i == j && !(rest > 0)) return false;
      a[i * n + j] = i == j ? std::sqrt(rest) : rest / a[j * n + j];
    }
  }
  return true;
}

bool FactorAndSolve(Numbers& a, Numbers& b, int64_t n) {
  const int64_t k = std::ssize(b) / n;
  for (int64_t i = 0; i < n; ++i) {
    int64_t pivot = i;
    for (int64_t row = i; row < n; ++row) pivot = std::abs(a[row * n + i]) > std::abs(a[pivot * n + i]) ? row : pivot;
    if (a[pivot * n + i] == 0) return false;
    for (int64_t j = 0; j < n; ++j) std::swap(a[i * n + j], a[pivot * n + j]);
    for (int64_t j = 0; j < k; ++j) std::swap(b[i * k + j], b[pivot * k + j]);
    for (int64_t row = i + 1; row < n; ++row) {
      const double factor = a[row * n + i] /= a[i * n + i];
      for (int64_t j = i + 1; j < n; ++j) a[row * n + j] -= factor * a[i * n + j];
      for (int64_t j = 0; j < k; ++j) b[row * k + j] -= factor * b[i * k + j];
    }
  }
  for (int64_t at = n * k - 1; at >= 0; --at) {
    for (int64_t j = at / k + 1; j < n; ++j) b[at] -= a[at / k * n + j] * b[j * k + at % k];
    b[at] /= a[at / k * (n + 1)];
  }
  return true;
}

// The CPU back end stands in for the three that iterate or reflect.
void Define(const FactorCall& call, Arrays arrays) {
  using enum FactorCall::Position;
  using Kind = FactorCall::Kind;
  CpuContext cpu;
  const ContextScope on_cpu(cpu);
  const Shape shape = arrays[kMatrices].shape.From(1);
  for (int64_t i = 0; i < arrays[kMatrices].shape[0]; ++i) {
    const auto item = [&](int position) { return arrays[position].Slice(0, i, 1); };
    const auto give = [&](int position, const Tensor& x) { Write(item(position), *x.ToVector<double>()); };
    Numbers a = Read(item(kMatrices));
    const Tensor matrix = Constant<double>(a, shape);
    bool succeeded = true;
    if (call.kind == Kind::kCholesky) succeeded = FactorCholesky(a, shape[0]);
    if (call.kind == Kind::kSolve) {
      Numbers b = Read(item(kSecond));
      succeeded = FactorAndSolve(a, b, shape[0]);
      Write(item(kSecond), b);
    }
    Write(item(kMatrices), a);
    Write(item(kInfo), {succeeded ? 0.0 : 1.0});
    if (call.kind == Kind::kEigh) {
      const auto [values, vectors] = Eigh(matrix);
      give(kMatrices, vectors);
      give(kSecond, values);
    } else if (call.kind == Kind::kQr) {
      const auto [q, r] = Qr(matrix);
      give(kMatrices, q);
      give(kSecond, r);
    } else if (call.kind == Kind::kSvd) {
      const auto [u, s, vt] = Svd(matrix);
      give(kSecond, u);
      give(kThird, s);
      give(kFourth, vt);
    }
  }
}

void Define(const SortCall& call, Arrays arrays) {
  const uint64_t* keys = arrays[SortCall::kKeys].as<uint64_t>();
  std::vector<int64_t> order(arrays[0].size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i] << (64 - call.bits); });
  for (size_t i = 0; i < order.size(); ++i) {
    arrays[SortCall::kSortedKeys].as<uint64_t>()[i] = keys[order[i]];
    arrays[SortCall::kSortedValues].as<int64_t>()[i] = arrays[SortCall::kValues].as<int64_t>()[order[i]];
  }
}

void Define(const ScanCall&, Arrays arrays) {
  const uint64_t* terms = arrays[ScanCall::kTerms].as<uint64_t>();
  std::partial_sum(terms, terms + arrays[0].size(), arrays[ScanCall::kTotals].as<uint64_t>());
}

// A real result spoils its input, and is NaN if that could not be the spectrum of one.
void Define(const FftCall& call, Arrays arrays) {
  const Array& from = arrays[FftCall::kInput];
  const Array& to = arrays[FftCall::kResult];
  const int64_t n = std::max(from.shape[1], to.shape[1]);
  const double turn = (call.inverse != 0 ? 2 : -2) * std::numbers::pi / static_cast<double>(n);
  const Numbers given = Read(from);
  const auto point = [&](int64_t line, int64_t j) -> std::complex<double> {
    if (from.rank() == 2) return given[line * n + j];
    const double* parts = &given[2 * (line * from.shape[1] + (j < from.shape[1] ? j : n - j))];
    if (to.rank() == 2 && 2 * j % n == 0 && parts[1] != 0) return NAN;
    return {parts[0], j < from.shape[1] ? parts[1] : -parts[1]};
  };
  Numbers results;
  for (int64_t at = 0; at < to.shape[0] * to.shape[1]; ++at) {
    std::complex<double> sum;
    for (int64_t j = 0; j < n; ++j)
      sum += point(at / to.shape[1], j) * std::polar(1.0, turn * static_cast<double>(at % to.shape[1] * j % n));
    results.push_back(sum.real());
    if (to.rank() == 3) results.push_back(sum.imag());
  }
  Write(to, results);
  if (to.rank() == 2) Write(from, Numbers(given.size(), NAN));
}

}  // namespace

void Compute(const LibraryCall& call, Arrays arrays) {
  std::visit([&](const auto& terms) { Define(terms, arrays); }, call);
}

}  // namespace spool::emulator
