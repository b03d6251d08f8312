// Eigen's transform has no SIMD, and is quadratic at a prime length. Here each lane runs a whole scalar transform, and
// every other case is reduced to that.
#include <spool/backends/cpu/fft/plan.h>
#include <spool/backends/cpu/simd/fft_kernels.h>
#include <spool/base/static_mutex.h>
#include <spool/ops/fft/fft_op.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

namespace spool::internal {
namespace {

template <class T>
using PlanPtr = std::unique_ptr<const FftPlan<T>>;

template <class T>
void Append(std::vector<T>& table, std::complex<double> z) {
  table.push_back(static_cast<T>(z.real()));
  table.push_back(static_cast<T>(z.imag()));
}

// Each part of the scratch space starts on a line of the cache.
int64_t WholeLines(int64_t elements) { return (elements + 15) / 16 * 16; }

// They multiply to n, unless it has a prime factor that is too large.
std::vector<int64_t> RadicesOf(int64_t n) {
  std::vector<int64_t> radices;
  const auto take = [&](int64_t radix) { n /= radices.emplace_back(radix); };
  while (n % 2 == 0) take(n % 8 == 0 && n % 32 != 16 ? 8 : n % 4 == 0 ? 4 : 2);
  for (int64_t radix = 3; radix <= kMaxFftRadix; radix += 2) {
    while (n % radix == 0) take(radix);
  }
  return radices;
}

bool IsSmooth(int64_t n) {
  for (const int64_t radix : RadicesOf(n)) n /= radix;
  return n == 1;
}

template <class T>
struct Machine : FftLoops<T> {
  int64_t lanes;
  void (*transpose)(const Transposition<T>& transposition);
  bool batched;
};

// The transforms of a block.
template <class T>
class Stockham {
 public:
  Stockham(const Machine<T>& machine, int64_t n) : machine_(machine), n_(n), radices_(RadicesOf(n)) {
    for (const int64_t radix : radices_) {
      for (int64_t k = 0; k < radix; ++k) Append(roots_, RootOfUnity(k, radix));
      for (int64_t p = 0; p < n / radix; ++p) {
        for (int64_t k = 1; k < radix; ++k) Append(roots_, RootOfUnity(p * k, n));
      }
      n /= radix;
    }
  }

  int64_t size() const { return n_; }
  int64_t scratch() const { return 2 * BlockSize(); }

  // The block is at the start of `scratch`. Gives where the results are.
  const T* Run(T* scratch, bool inverse, T scale) const {
    T* from = scratch;
    T* to = scratch + BlockSize();
    FftPass<T> pass{1, n_, 1, roots_.data(), inverse, scale};
    for (const int64_t radix : radices_) {
      pass.radix = radix;
      pass.rest /= radix;
      machine_.pass(pass, from, to);
      std::swap(from, to);
      pass.roots += 2 * (radix + pass.rest * (radix - 1));
      pass.stride *= radix;
    }
    if (n_ == 1) std::for_each_n(from, 2 * machine_.lanes, [&](T& part) { part *= scale; });
    return from;
  }

  void StoreRows(const T* block, int64_t count, T* rows) const {
    machine_.transpose({block, machine_.lanes, 2 * n_, count, rows, 2 * n_});
  }

 private:
  // The gap keeps the two blocks from sharing sets of the cache.
  int64_t BlockSize() const { return WholeLines(2 * n_ * machine_.lanes) + 144; }

  Machine<T> machine_;
  int64_t n_;
  std::vector<int64_t> radices_;
  std::vector<T> roots_;
};

template <class T>
class LineInEachLane final : public FftPlan<T> {
 public:
  LineInEachLane(const Machine<T>& machine, int64_t n) : machine_(machine), block_(machine, n) {
    this->lines_ = machine.lanes;
    this->scratch_ = block_.scratch();
  }

  void Run(const T* from, T* to, int64_t count, bool inverse, T scale, T* scratch) const override {
    machine_.transpose({from, 2 * block_.size(), count, 2 * block_.size(), scratch, machine_.lanes, /*padded=*/true});
    block_.StoreRows(block_.Run(scratch, inverse, scale), count, to);
  }

 private:
  Machine<T> machine_;
  Stockham<T> block_;
};

// Bailey's four steps. The line is a matrix, whose columns are transformed, turned and transposed, and then transformed
// again.
template <class T>
class FourSteps final : public FftPlan<T> {
 public:
  FourSteps(const Machine<T>& machine, int64_t rows, int64_t columns)
      : machine_(machine), first_(machine, rows), second_(machine, columns) {
    this->scratch_ = std::max(first_.scratch(), second_.scratch());
    turns_.reserve(2 * rows * columns);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) Append(turns_, RootOfUnity(row * column, rows * columns));
    }
  }

  void Run(const T* from, T* to, int64_t /*count*/, bool inverse, T scale, T* scratch) const override {
    const int64_t rows = first_.size();
    const int64_t columns = second_.size();
    for (int64_t at = 0; at < columns; at += machine_.lanes) {
      const int64_t count = std::min(machine_.lanes, columns - at);
      T* const transposed = to + 2 * at * rows;
      machine_.load_columns(from + 2 * at, rows, columns, count, scratch);
      first_.StoreRows(first_.Run(scratch, inverse, 1), count, transposed);
      machine_.multiply(transposed, &turns_[2 * at * rows], inverse, count * rows, transposed);
    }
    const int64_t height = columns;
    const int64_t width = rows;
    for (int64_t at = 0; at < width; at += machine_.lanes) {
      const int64_t count = std::min(machine_.lanes, width - at);
      machine_.load_columns(to + 2 * at, height, width, count, scratch);
      machine_.store_columns(second_.Run(scratch, inverse, scale), height, width, count, to + 2 * at);
    }
  }

 private:
  Machine<T> machine_;
  Stockham<T> first_;
  Stockham<T> second_;
  std::vector<T> turns_;
};

template <class T>
PlanPtr<T> SmoothPlan(const Machine<T>& machine, int64_t n) {
  // A longer block would not stay in the cache.
  constexpr int64_t kLongestBlock = 1024;
  constexpr int64_t kShortestMatrix = 64;
  const auto padded = [&](int64_t side) { return (side + machine.lanes - 1) / machine.lanes * machine.lanes; };
  // Each side counts with the lanes that it leaves idle. Of two that waste alike, the squarer wins.
  const auto cost = [&](int64_t side) { return padded(side) * (n / side) + padded(n / side) * side + 16 * (n / side); };
  int64_t rows = 1;
  for (int64_t side = 2; side * side <= n; ++side) {
    if (n % side == 0 && cost(side) <= cost(rows)) rows = side;
  }
  if (rows == 1 || n < kShortestMatrix || (machine.batched && n <= kLongestBlock))
    return std::make_unique<LineInEachLane<T>>(machine, n);
  return std::make_unique<FourSteps<T>>(machine, rows, n / rows);
}

// The least length from `least` on whose factors are 2, 3 and 5. A long one has two sides that fill whole vectors.
int64_t ConvenientLength(int64_t least) {
  const int64_t unit = least > 2048 ? 256 : 1;
  int64_t best = INT64_MAX;
  for (int64_t fives = unit; fives < 5 * least; fives *= 5) {
    for (int64_t threes = fives; threes < 5 * least; threes *= 3) {
      int64_t length = threes;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

// Bluestein's convolution, for any n. Only the first `given` points of a line are read, since the others are zero, and
// only the first `wanted` results are written, which shortens it.
template <class T>
class Bluestein final : public FftPlan<T> {
 public:
  Bluestein(const Machine<T>& machine, int64_t n, int64_t given, int64_t wanted)
      : machine_(machine),
        n_(n),
        given_(given),
        wanted_(wanted),
        size_(ConvenientLength(given + wanted - 1)),
        inner_(SmoothPlan(machine, size_)),
        filter_(2 * size_) {
    this->lines_ = inner_->lines();
    this->scratch_ = 2 * Room() + inner_->scratch();
    for (const std::complex<double> z : Chirp(n, n)) Append(chirp_, z);
    std::vector<T> taps(2 * size_ + inner_->scratch());
    for (int64_t lag = 1 - given; lag < wanted; ++lag) {
      taps[2 * ((lag + size_) % size_)] = chirp_[2 * std::abs(lag)];
      taps[2 * ((lag + size_) % size_) + 1] = -chirp_[2 * std::abs(lag) + 1];
    }
    inner_->Run(taps.data(), filter_.data(), 1, false, 1 / static_cast<T>(size_), &taps[2 * size_]);
  }

  void Run(const T* from, T* to, int64_t count, bool inverse, T scale, T* scratch) const override {
    T* const signals = scratch;
    T* const spectra = scratch + Room();
    for (int64_t i = 0; i < count; ++i) {
      T* const signal = signals + 2 * i * size_;
      machine_.multiply(from + 2 * i * n_, chirp_.data(), inverse, given_, signal);
      std::fill(signal + 2 * given_, signal + 2 * size_, 0);
    }
    inner_->Run(signals, spectra, count, inverse, 1, spectra + Room());
    for (int64_t i = 0; i < count; ++i)
      machine_.multiply(spectra + 2 * i * size_, filter_.data(), inverse, size_, spectra + 2 * i * size_);
    inner_->Run(spectra, signals, count, !inverse, scale, spectra + Room());
    for (int64_t i = 0; i < count; ++i)
      machine_.multiply(signals + 2 * i * size_, chirp_.data(), inverse, wanted_, to + 2 * i * n_);
  }

 private:
  int64_t Room() const { return WholeLines(2 * size_ * this->lines_); }

  Machine<T> machine_;
  int64_t n_;
  int64_t given_;
  int64_t wanted_;
  int64_t size_;
  PlanPtr<T> inner_;
  std::vector<T> filter_;
  std::vector<T> chirp_;
};

template <class T>
PlanPtr<T> ComplexPlan(const Machine<T>& machine, int64_t n, int64_t given, int64_t wanted) {
  if (IsSmooth(n)) return SmoothPlan(machine, n);
  return std::make_unique<Bluestein<T>>(machine, n, given, wanted);
}

// A real signal of an even length is a complex one of half that.
template <class T>
class EvenReal final : public FftPlan<T> {
 public:
  EvenReal(const Machine<T>& machine, int64_t n)
      : machine_(machine), half_(n / 2), inner_(ComplexPlan(machine, half_, half_, half_)) {
    this->lines_ = inner_->lines();
    this->scratch_ = Room() + inner_->scratch();
    for (int64_t k = 0; k < half_; ++k) Append(factors_, RootOfUnity(4 * k + n, 4 * n));
  }

  void Run(const T* from, T* to, int64_t count, bool inverse, T scale, T* scratch) const override {
    if (!inverse) inner_->Run(from, scratch, count, false, scale, scratch + Room());
    for (int64_t i = 0; i < count; ++i) {
      T* const z = scratch + 2 * i * half_;
      if (inverse) {
        const T* const spectrum = from + 2 * i * (half_ + 1);
        machine_.untangle(spectrum, factors_.data(), true, 1, half_, z);
        z[0] = spectrum[0] + spectrum[2 * half_];
        z[1] = spectrum[0] - spectrum[2 * half_];
      } else {
        T* const spectrum = to + 2 * i * (half_ + 1);
        machine_.untangle(z, factors_.data(), false, 0.5, half_, spectrum);
        spectrum[0] = z[0] + z[1];
        spectrum[2 * half_] = z[0] - z[1];
        spectrum[1] = spectrum[2 * half_ + 1] = 0;
      }
    }
    if (inverse) inner_->Run(scratch, to, count, true, scale, scratch + Room());
  }

 private:
  int64_t Room() const { return WholeLines(2 * half_ * this->lines_); }

  Machine<T> machine_;
  int64_t half_;
  PlanPtr<T> inner_;
  std::vector<T> factors_;
};

// Two real lines could share a complex one, but each would then get the other's NaN and rounding errors.
template <class T>
class OddReal final : public FftPlan<T> {
 public:
  OddReal(const Machine<T>& machine, int64_t n, bool inverse)
      : n_(n), inner_(ComplexPlan(machine, n, inverse ? n / 2 + 1 : n, inverse ? n : n / 2 + 1)) {
    this->lines_ = inner_->lines();
    this->scratch_ = 2 * Room() + inner_->scratch();
  }

  void Run(const T* from, T* to, int64_t count, bool inverse, T scale, T* scratch) const override {
    T* const results = scratch + Room();
    std::fill_n(scratch, 2 * n_ * count, 0);
    if (!inverse) {
      for (int64_t i = 0; i < count * n_; ++i) scratch[2 * i] = from[i];
      inner_->Run(scratch, results, count, false, scale, results + Room());
      for (int64_t i = 0; i < count; ++i) {
        std::copy_n(results + 2 * i * n_, n_ + 1, to + i * (n_ + 1));
        to[i * (n_ + 1) + 1] = 0;
      }
      return;
    }
    // The missing half adds the conjugate of what this one gives, but for the first entry.
    for (int64_t i = 0; i < count; ++i) {
      scratch[2 * i * n_] = from[i * (n_ + 1)] / 2;
      std::copy_n(from + i * (n_ + 1) + 2, n_ - 1, scratch + 2 * i * n_ + 2);
    }
    inner_->Run(scratch, results, count, true, 2 * scale, results + Room());
    for (int64_t i = 0; i < count * n_; ++i) to[i] = results[2 * i];
  }

 private:
  int64_t Room() const { return WholeLines(2 * n_ * this->lines_); }

  int64_t n_;
  PlanPtr<T> inner_;
};

template <class T>
PlanPtr<T> NewPlan(const SimdKernels& simd, const FftProblem& problem) {
  FftKernels kernels;
  AddFftLoops(simd.set, kernels);
  const Machine<T> machine{std::get<FftLoops<T>>(std::pair(kernels.f32, kernels.f64)), simd.of<T>().lanes,
                           simd.of<T>().transpose, problem.batched};
  const int64_t n = problem.length;
  if (!problem.real) return ComplexPlan(machine, n, n, n);
  if (n % 2 == 0) return std::make_unique<EvenReal<T>>(machine, n);
  return std::make_unique<OddReal<T>>(machine, n, problem.inverse);
}

}  // namespace

template <class T>
std::shared_ptr<const FftPlan<T>> FftPlan<T>::For(const SimdKernels& simd, const FftProblem& problem) {
  // The tables of a plan take a few numbers for each point. The latest two stay, however long they are.
  constexpr size_t kMaxPlans = 32;
  constexpr int64_t kMaxPoints = 1 << 21;
  using Entry = std::pair<FftProblem, std::shared_ptr<const FftPlan>>;
  static constinit StaticMutex mutex;
  static auto* const recent = new std::list<Entry>;

  const std::lock_guard lock(mutex);
  if (const auto found = std::ranges::find(*recent, problem, &Entry::first); found != recent->end()) {
    recent->splice(recent->begin(), *recent, found);
    return found->second;
  }
  recent->emplace_front(problem, NewPlan<T>(simd, problem));
  int64_t points = 0;
  for (const Entry& entry : *recent) points += entry.first.length;
  for (; recent->size() > kMaxPlans || (recent->size() > 2 && points > kMaxPoints); recent->pop_back())
    points -= recent->back().first.length;
  return recent->front().second;
}

template class FftPlan<float>;
template class FftPlan<double>;

}  // namespace spool::internal
