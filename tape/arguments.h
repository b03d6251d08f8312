// Picks out the arguments of a function that a derivative is taken with respect to.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace spool::internal {

// With no positions, the first argument.
template <size_t... kPositions>
struct Chosen {
  // One chosen argument, or a tuple of several.
  template <class... Args>
  static auto CopyFrom(const Args&... args) {
    static_assert(((kPositions < sizeof...(Args)) && ...), "The function has no argument at that position");
    const std::tuple<const Args&...> all(args...);
    if constexpr (sizeof...(kPositions) == 1) {
      return std::get<kPositions...>(all);
    } else {
      return std::make_tuple(std::get<kPositions>(all)...);
    }
  }

  // Calls `f` with `args`, of which the chosen ones are replaced by those in `chosen`.
  template <class F, class Replacement, class... Args>
  static auto Call(const F& f, const Replacement& chosen, Args&... args) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) { return f(Pick<kIndex>(chosen, args)...); }
    (std::index_sequence_for<Args...>());
  }

 private:
  template <size_t kIndex, class Replacement, class Arg>
  static auto& Pick(const Replacement& chosen, Arg& original) {
    if constexpr (((kIndex != kPositions) && ...)) {
      return original;
    } else if constexpr (sizeof...(kPositions) == 1) {
      return chosen;
    } else {
      return std::get<PlaceOf(kIndex)>(chosen);
    }
  }

  static constexpr size_t PlaceOf(size_t position) {
    constexpr size_t kAll[] = {kPositions...};
    size_t place = 0;
    while (kAll[place] != position) ++place;
    return place;
  }
};

template <>
struct Chosen<> : Chosen<0> {};

}  // namespace spool::internal
