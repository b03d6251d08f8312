// An elementwise loop over plain scalars, for the compiler to vectorise. It has no guard: include it inside a
// namespace, after the functors.

template <class Functor, int kInputs, Form kForm, class T>
void ScalarLoop(int64_t count, void* output, const void* const* inputs) {
  // Compilers vectorise bytes, but not bools.
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  using Result = std::conditional_t<kForm == Form::kPredicate, bool, T>;
  auto* out = static_cast<std::conditional_t<kForm == Form::kPredicate, uint8_t, Stored>*>(output);
  const auto* first = static_cast<const std::conditional_t<kForm == Form::kSelect, uint8_t, Stored>*>(inputs[0]);
  const auto* second = static_cast<const Stored*>(inputs[kInputs > 1 ? 1 : 0]);
  const auto* last = static_cast<const Stored*>(inputs[kInputs - 1]);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (kInputs == 1) {
      out[i] = static_cast<Result>(Functor::Apply(first[i]));
    } else if constexpr (kInputs == 2) {
      out[i] = static_cast<Result>(Functor::Apply(first[i], last[i]));
    } else {
      out[i] = Functor::Apply(first[i] != 0, second[i], last[i]);
    }
  }
}
