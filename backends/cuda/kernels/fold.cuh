// The first pass of a fold. Generated kernels share it with the precompiled ones, so both give the same bits. It uses
// no atomics, and its order depends on the shape alone. NVRTC reads this file too.
#pragma once

#include <spool/backends/cuda/kernels/fold.h>
#include <spool/backends/cuda/kernels/scalars.cuh>

namespace spool::internal::cuda {

template <class T>
SPOOL_DEVICE bool IsNan(T x) {
  return !(x == x);
}

// The state of a fold has Empty(), Add(term, its place in the line) and Merge(another state).

template <class T>
struct Total {
  static constexpr T kSmall = 0x1p-64;

  SPOOL_DEVICE static Total Empty() { return {0, 0}; }
  SPOOL_DEVICE void Add(T x, int64_t) { Merge({x, x * kSmall}); }
  SPOOL_DEVICE void Merge(const Total& other) { *this = {sum + other.sum, small + other.small}; }
  SPOOL_DEVICE T Over(int64_t divisor) const { return sum * 0 == 0 ? sum / T(divisor) : small / T(divisor) / kSmall; }
  SPOOL_DEVICE T Result(const FoldParams& p) const { return Over(p.divisor); }
  SPOOL_DEVICE int64_t Place() const { return 0; }

  T sum;
  // The same in a larger unit, for when that overflows on the way to a result that does not.
  T small;
};

template <>
struct Total<Integer> {
  SPOOL_DEVICE static Total Empty() { return {Integer(0)}; }
  SPOOL_DEVICE void Add(Integer x, int64_t) { sum = sum + x; }
  SPOOL_DEVICE void Merge(const Total& other) { sum = sum + other.sum; }
  SPOOL_DEVICE Integer Result(const FoldParams&) const { return sum; }
  SPOOL_DEVICE int64_t Place() const { return 0; }

  Integer sum;
};

// For a minimum, reverses the order of the values.
template <class T>
SPOOL_DEVICE T Oriented(FoldOp op, T x) {
  return op == FoldOp::kMin ? -x : x;
}
SPOOL_DEVICE Integer Oriented(FoldOp op, Integer x) { return op == FoldOp::kMin ? Integer(~x.value) : x; }

// The greatest of values that are Oriented.
template <class T>
struct Extreme {
  SPOOL_DEVICE static Extreme Empty() { return {T(0), -1}; }
  SPOOL_DEVICE void Add(T x, int64_t at) { Merge({x, at}); }
  SPOOL_DEVICE void Merge(const Extreme& other) {
    const bool ties = value == other.value || (IsNan(value) && IsNan(other.value));
    const bool beaten = ties ? other.place < place : IsNan(other.value) || value < other.value;
    if (other.place >= 0 && (place < 0 || beaten)) *this = other;
  }
  SPOOL_DEVICE T Result(const FoldParams& p) const { return Oriented(p.op, value); }
  SPOOL_DEVICE int64_t Place() const { return place; }

  T value;
  // Negative before the first entry.
  int64_t place;
};

// Gives every thread of a team the same merge of their states. The whole block must call it.
template <class State>
SPOOL_DEVICE State MergedInTeam(State own, int lanes, int spacing) {
  static_assert(sizeof(State) <= Teams::kStateBytes);
#pragma unroll 1
  for (int bit = spacing; bit < spacing * lanes; bit *= 2) {
    const State other = Exchanged(own, bit);
    const bool second = (threadIdx.x & bit) != 0;
    State both = second ? other : own;
    both.Merge(second ? own : other);
    own = both;
  }
  return own;
}

// Calls load(first, valid) for each pack of terms. Then it keeps the states of the runs, if there is room for those, or
// else calls finish(line, state).
template <class State, class Load, class Finish>
SPOOL_DEVICE void FoldRuns(const Teams& teams, const Load& load, const Finish& finish) {
  const Lines& lines = teams.lines;
  const bool along = lines.inner == 1;
  const int in_block = blockDim.x / teams.lanes;
  const int lane = threadIdx.x / teams.spacing % teams.lanes;
  const int64_t strips = teams.strips();
  SPOOL_FOR_EACH_BLOCK(block, (strips * teams.runs + in_block - 1) / in_block) {
    const int64_t team =
        block * in_block + threadIdx.x / (teams.spacing * teams.lanes) * teams.spacing + threadIdx.x % teams.spacing;
    const int64_t run = team / strips;
    const int64_t column = team % strips % teams.strips_in_row() * kPack;
    const int64_t line = team % strips / teams.strips_in_row() * lines.inner + column;
    const int64_t start = lines.Position(line, 0);
    const int64_t end = Least((run + 1) * teams.run, lines.size);
    const int width = static_cast<int>(Least<int64_t>(lines.inner - column, kPack));
    const int step = along ? kPack : 1;

    Pack<State> states = Pack<State>::Of(State::Empty());
    for (int64_t entry = run * teams.run + lane * step; entry < end; entry += teams.lanes * step) {
      const int valid = along ? static_cast<int>(Least<int64_t>(end - entry, kPack)) : width;
      const auto terms = load(start + entry * lines.inner, valid);
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (i < valid) states.at[i].Add(terms.at[i], along ? entry + i : entry);
      }
    }
#pragma unroll
    for (int i = 1; i < kPack; ++i) {
      if (along) states.at[0].Merge(states.at[i]);
    }
#pragma unroll 1
    for (int i = 0; i < Least<int64_t>(lines.inner, kPack); ++i) {
      const State state = MergedInTeam(states.Shift(State::Empty()), teams.lanes, teams.spacing);
      if (lane != 0 || run >= teams.runs || i >= width) continue;
      if (teams.states == nullptr) {
        finish(line + i, state);
      } else {
        static_cast<State*>(teams.states)[(line + i) * teams.runs + run] = state;
      }
    }
  }
}

// The second pass: gives every thread of the block the merge of the runs of `line`.
template <class State>
SPOOL_DEVICE State MergedRuns(const Teams& teams, int64_t line) {
  State state = State::Empty();
  SPOOL_FOR_EACH_IN_BLOCK(run, teams.runs)
  state.Merge(static_cast<const State*>(teams.states)[line * teams.runs + run]);
  return MergedInTeam(state, blockDim.x, 1);
}

}  // namespace spool::internal::cuda
