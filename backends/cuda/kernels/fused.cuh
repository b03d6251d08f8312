// What the source that is generated for a fused chain starts from. Only NVRTC compiles it.
#pragma once

#include <spool/backends/cuda/kernels/scalars.cuh>

namespace spool::internal::cuda {

template <int kInputs, int kOutputs>
struct ChainParams {
  int64_t count;
  View inputs[kInputs];
  // Dense.
  void* outputs[kOutputs];
};

// Gives an element as the value that is computed with, and back. T is the element's type.
template <class T>
struct Element {
  SPOOL_DEVICE static Integer Value(T x) { return Integer(x); }
  SPOOL_DEVICE static T From(Integer x) { return static_cast<T>(x.value); }
  SPOOL_DEVICE static T From(bool x) { return x; }
  SPOOL_DEVICE static T Scalar(const View& view) { return static_cast<T>(view.whole); }
};

template <class T>
struct FloatingElement {
  SPOOL_DEVICE static T Value(T x) { return x; }
  SPOOL_DEVICE static T From(T x) { return x; }
  SPOOL_DEVICE static T Scalar(const View& view) { return static_cast<T>(view.real); }
};
template <>
struct Element<float> : FloatingElement<float> {};
template <>
struct Element<double> : FloatingElement<double> {};

template <class T>
SPOOL_DEVICE T Read(const View& view, int64_t position) {
  return view.data != nullptr ? static_cast<const T*>(view.data)[Offset(view, position)] : Element<T>::Scalar(view);
}

template <class Result, class Functor, class... Operands>
SPOOL_DEVICE Result Link(Operands... operands) {
  return Element<Result>::From(Functor::Apply(Element<Operands>::Value(operands)...));
}

}  // namespace spool::internal::cuda
