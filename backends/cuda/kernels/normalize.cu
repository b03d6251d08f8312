#include <spool/backends/cuda/kernels/normalize.h>
#include <spool/backends/cuda/kernels/rows.cuh>

namespace spool::internal::cuda {
namespace {

template <class T>
SPOOL_DEVICE T& At(const GroupTable& table, int row, int64_t group) {
  return static_cast<T*>(table.view.data)[row * table.pitch + group];
}

template <class T>
SPOOL_DEVICE Pack<T> Lookup(const GroupTable& table, int row, int64_t first, int valid) {
  return ReadPack<T>(table.view, first, valid, row * table.pitch);
}

template <class T>
SPOOL_DEVICE Pack<T> Normalized(const View& input, const GroupTable& table, int64_t first, int valid) {
  const auto statistic = [&](int row) { return Lookup<T>(table, row, first, valid); };
  const auto times = [](T a, T b) { return a * b; };
  const auto minus = [](T a, T b) { return a - b; };
  Pack<T> x = Lanewise(times, LoadPack<T>(input, first, valid), statistic(GroupTable::kScale));
  x = Lanewise(minus, x, statistic(GroupTable::kMean));
  x = Lanewise(minus, x, statistic(GroupTable::kDrift));
  return Lanewise(times, x, statistic(GroupTable::kFactor));
}

// Of one group. Every thread of the block has the same.
template <class T>
struct Statistics {
  // The exponent beyond which squares are in danger.
  static constexpr int kRange = std::numeric_limits<T>::max_exponent - 28;

  SPOOL_DEVICE T Normal(T x) const { return (x * scale - mean - drift) * factor; }
  SPOOL_DEVICE T Floored() const { return variance + floor * scale * (floor * scale); }
  SPOOL_DEVICE bool InRange() const { return Floored() > ldexp(T(1), -kRange) && Floored() < ldexp(T(1), kRange); }

  SPOOL_DEVICE void Measure(const Row<T>& row, const View& x, T size, bool centre) {
    mean = centre ? row.Sum([&](T entry) { return entry * scale; }, x) / size : 0;
    T deviations = 0;
    const auto square = [&](T entry) {
      const T deviation = entry * scale - mean;
      deviations += deviation;
      return deviation * deviation;
    };
    const T squares = row.Sum(square, x) / size;
    drift = centre ? BlockFold<AddFunctor>(deviations) / size : 0;
    variance = MaximumFunctor::Apply(squares - drift * drift, T(0));
  }

  // Unless they are `known` and in range, finds them, if need be in a unit that is a power of two.
  SPOOL_DEVICE void Complete(const Row<T>& row, const View& x, T size, bool centre, bool known) {
#pragma unroll 1
    for (int attempt = known ? 1 : 0; attempt < 2 && (attempt == 0 || !InRange()); ++attempt) {
      if (attempt == 1) {
        const T greatest = fmax(floor, row.Maximum([](T entry) { return MathAbs(entry); }, x));
        scale = ldexp(T(1), -max(-kRange - 20, min(ilogb(greatest), kRange + 20)));
      }
      Measure(row, x, size, centre);
    }
    // Equal elements have no variance, beside which eps could have underflowed.
    factor = 1 / MathSqrt(Floored() == 0 && floor > 0 ? std::numeric_limits<T>::min() : Floored());
  }

  SPOOL_DEVICE void Save(const GroupTable& table, int64_t group) const {
    if (threadIdx.x != 0) return;
    At<T>(table, GroupTable::kScale, group) = scale;
    At<T>(table, GroupTable::kMean, group) = mean;
    At<T>(table, GroupTable::kDrift, group) = drift;
    At<T>(table, GroupTable::kFactor, group) = factor;
    At<T>(table, GroupTable::kVariance, group) = variance / scale / scale;
  }

  T floor;
  T scale = 1;
  T mean = 0;
  // What rounding took from the mean.
  T drift = 0;
  T variance = 0;
  T factor = 0;
};

template <class T>
SPOOL_DEVICE void Finish(const NormalizeParams& p, int64_t first, int valid, Pack<T> y) {
  if (p.addend.data != nullptr) y = Lanewise([](T a, T b) { return a + b; }, y, LoadPack<T>(p.addend, first, valid));
  if (p.relu) y = Lanewise([](T a) { return ReluFunctor::Apply(a); }, y);
  StorePack(p.output, first, valid, y);
  if (p.copy.data != nullptr) StorePack(p.copy, first, valid, y);
}

template <class T>
SPOOL_DEVICE void FinishAffine(const NormalizeParams& p, int64_t first, int valid, const Pack<T>& normal) {
  Finish(p, first, valid,
         Lanewise([](T x, T weight, T bias) { return fma(x, weight, bias); }, normal,
                  ReadPack<T>(p.weight, first, valid), ReadPack<T>(p.bias, first, valid)));
}

template <class T, bool kGradient>
SPOOL_KERNEL NormalizeGroups(const NormalizeParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(group, p.groups) {
    const Row<T> row(group, p.size);
    const auto size = static_cast<T>(p.size);
    Statistics<T> s{ScalarOf<T>(p.floor)};
    s.Complete(row, p.input, size, p.centre, /*known=*/false);
    s.Save(p.statistics, group);
    const auto normal = [&](int64_t first, int valid) {
      return Lanewise([&](T x) { return s.Normal(x); }, LoadPack<T>(p.input, first, valid));
    };
    if constexpr (kGradient) {
      T sum = 0;
      const auto term = [&](T x, T g, T weight) {
        sum += g * weight;
        return g * weight * s.Normal(x);
      };
      const T along = row.Sum(term, p.input, p.bias, p.weight) / size;
      const T level = p.centre ? BlockFold<AddFunctor>(sum) / size : 0;
      const auto slope = [&](T x, T g, T weight) { return fma(-along, x, g * weight - level) * s.factor * s.scale; };
      row.ForEachPack([&](int64_t first, int valid) {
        Finish(p, first, valid,
               Lanewise(slope, normal(first, valid), LoadPack<T>(p.bias, first, valid),
                        ReadPack<T>(p.weight, first, valid)));
      });
    } else {
      row.ForEachPack([&](int64_t first, int valid) { FinishAffine(p, first, valid, normal(first, valid)); });
    }
  }
}

template <class T, bool kGradient>
SPOOL_KERNEL NormalizeElements(const NormalizeParams __grid_constant__ p) {
  ForEachPack<int64_t>(p.groups * p.size, [&](int64_t first, int valid) {
    Pack<T> x = Normalized<T>(p.input, p.statistics, first, valid);
    if constexpr (kGradient) {
      const auto times = [](T a, T b) { return a * b; };
      const Pack<T> centred =
          Lanewise([&](T g, T level) { return p.centre ? g - level : g; }, LoadPack<T>(p.bias, first, valid),
                   Lookup<T>(p.slopes, GroupTable::kLevel, first, valid));
      x = Lanewise([](T normal, T along, T g) { return fma(-along, normal, g); }, x,
                   Lookup<T>(p.slopes, GroupTable::kAlong, first, valid), centred);
      x = Lanewise(times, x, ReadPack<T>(p.weight, first, valid));
      x = Lanewise(times, x, Lookup<T>(p.statistics, GroupTable::kFactor, first, valid));
      Finish(p, first, valid, Lanewise(times, x, Lookup<T>(p.statistics, GroupTable::kScale, first, valid)));
    } else {
      FinishAffine(p, first, valid, x);
    }
  });
}

// Welford's update, and Chan's merge.
template <class T>
struct Moments {
  SPOOL_DEVICE static Moments Empty() { return {0, 0, 0}; }
  SPOOL_DEVICE void Add(T x, int64_t) {
    const T deviation = x - mean;
    count += 1;
    mean += deviation / count;
    squares = fma(deviation, x - mean, squares);
  }
  SPOOL_DEVICE void Merge(const Moments& other) {
    if (other.count == 0) return;
    const T apart = other.mean - mean;
    const T share = other.count / (count + other.count);
    *this = {count + other.count, fma(apart, share, mean), squares + other.squares + apart * (count * share) * apart};
  }

  T count;
  T mean;
  T squares;
};

template <class T>
SPOOL_KERNEL_IN(T)
FoldMoments(const MomentsParams __grid_constant__ p) {
  const auto load = [&](int64_t first, int valid) {
    return Lanewise([](T x, T origin) { return x - origin; }, LoadPack<T>(p.input, first, valid),
                    LoadPack<T>(p.origins, first, valid));
  };
  FoldRuns<Moments<T>>(p.teams, load, [](int64_t, const Moments<T>&) {});
}

template <class T>
SPOOL_KERNEL MergeMoments(const MomentsParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(group, p.teams.lines.count) {
    const Row<T> row(group, p.teams.lines.size);
    const auto moments = MergedRuns<Moments<T>>(p.teams, group);
    const T origin = Load<T>(p.by_group, row.start());
    Statistics<T> s{ScalarOf<T>(p.floor)};
    s.mean = origin + moments.mean;
    s.drift = origin - s.mean + moments.mean;
    s.variance = moments.squares / moments.count;
    s.Complete(row, p.by_group, static_cast<T>(p.teams.lines.size), p.centre, /*known=*/p.centre);
    s.Save(p.statistics, group);
  }
}

template <class T>
struct AffineSums {
  SPOOL_DEVICE static AffineSums Empty() { return {0, 0}; }
  SPOOL_DEVICE void Add(const AffineSums& term, int64_t) { Merge(term); }
  SPOOL_DEVICE void Merge(const AffineSums& other) { *this = {of_weight + other.of_weight, of_bias + other.of_bias}; }

  T of_weight;
  T of_bias;
};

template <class T>
SPOOL_KERNEL_IN(T)
FoldAffineGrad(const AffineGradParams __grid_constant__ p) {
  const auto load = [&](int64_t first, int valid) {
    Pack<T> g = LoadPack<T>(p.cotangent, first, valid);
    if (p.addend.data != nullptr) g = Lanewise([](T a, T b) { return a + b; }, g, LoadPack<T>(p.addend, first, valid));
    if (p.mask.data != nullptr) {
      g = Lanewise([](T a, T mask) { return mask != 0 ? a : T(0); }, g, LoadPack<T>(p.mask, first, valid));
      StorePack(p.masked, first, valid, g);
    }
    return Lanewise(
        [](T a, T normal) {
          return AffineSums<T>{a * normal, a};
        },
        g, Normalized<T>(p.input, p.statistics, first, valid));
  };
  FoldRuns<AffineSums<T>>(p.teams, load, [](int64_t, const AffineSums<T>&) {});
}

template <class T>
SPOOL_KERNEL MergeAffineGrad(const AffineGradParams __grid_constant__ p) {
  SPOOL_FOR_EACH_BLOCK(channel, p.teams.lines.count) {
    const auto sums = MergedRuns<AffineSums<T>>(p.teams, channel);
    if (threadIdx.x != 0) continue;
    Store(p.of_weight, channel, sums.of_weight);
    Store(p.of_bias, channel, sums.of_bias);
    if (p.slopes.view.data == nullptr) continue;
    At<T>(p.slopes, GroupTable::kLevel, channel) = sums.of_bias / static_cast<T>(p.teams.lines.size);
    At<T>(p.slopes, GroupTable::kAlong, channel) = sums.of_weight / static_cast<T>(p.teams.lines.size);
  }
}

template <class T>
SPOOL_KERNEL Track(const TrackParams __grid_constant__ p) {
  const auto statistic = [&](int row, int64_t channel) { return At<T>(p.statistics, row, channel); };
  const T unbias = static_cast<T>(p.size) / static_cast<T>(p.size - 1);
  T zero = 0;
  SPOOL_FOR_EACH_IN_BLOCK(i, p.channels) zero += statistic(GroupTable::kVariance, i) * unbias * 0;
  const bool usable = BlockFold<AddFunctor>(zero) == 0;
  const int64_t batches = Load<int64_t>(p.before[2], 0) + (usable ? 1 : 0);
  if (threadIdx.x == 0) Store(p.after[2], 0, batches);
  const T share = p.equal_shares ? 1 / static_cast<T>(batches) : ScalarOf<T>(p.momentum);
  SPOOL_FOR_EACH_IN_BLOCK(i, p.channels) {
    const auto follow = [&](int which, T latest) {
      const T running = Load<T>(p.before[which], i);
      Store(p.after[which], i, usable ? (1 - share) * running + share * latest : running);
    };
    follow(0, (statistic(GroupTable::kMean, i) + statistic(GroupTable::kDrift, i)) / statistic(GroupTable::kScale, i));
    follow(1, statistic(GroupTable::kVariance, i) * unbias);
  }
}

}  // namespace

Kernel<NormalizeParams> NormalizeGroupsKernel(DType dtype, bool gradient) {
  if (dtype == DType::kF64)
    return gradient ? Entry(NormalizeGroups<double, true>) : Entry(NormalizeGroups<double, false>);
  return gradient ? Entry(NormalizeGroups<float, true>) : Entry(NormalizeGroups<float, false>);
}

Kernel<NormalizeParams> NormalizeElementsKernel(DType dtype, bool gradient) {
  if (dtype == DType::kF64)
    return gradient ? Entry(NormalizeElements<double, true>) : Entry(NormalizeElements<double, false>);
  return gradient ? Entry(NormalizeElements<float, true>) : Entry(NormalizeElements<float, false>);
}

TwoPasses<MomentsParams> MomentsKernels(DType dtype) {
  return {SPOOL_FLOATING_ENTRY(FoldMoments, dtype), SPOOL_FLOATING_ENTRY(MergeMoments, dtype)};
}

TwoPasses<AffineGradParams> AffineGradKernels(DType dtype) {
  return {SPOOL_FLOATING_ENTRY(FoldAffineGrad, dtype), SPOOL_FLOATING_ENTRY(MergeAffineGrad, dtype)};
}

Kernel<TrackParams> TrackKernel(DType dtype) { return SPOOL_FLOATING_ENTRY(Track, dtype); }

}  // namespace spool::internal::cuda
