// Packs: neighbouring elements of a view, which move in accesses of 16 bytes where they lie side by side. NVRTC reads
// this file too.
#pragma once

#include <spool/backends/cuda/kernels/threads.cuh>

namespace spool::internal::cuda {

template <class T, int kWidth = kPack>
struct alignas(sizeof(T) * kWidth >= 16 ? 16 : sizeof(T) * kWidth) Pack {
  SPOOL_DEVICE static Pack Of(T value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) pack.at[i] = value;
    return pack;
  }

  // Drops the first, and gives it. A loop that shifts keeps the pack in registers, and one that indexes it does not.
  SPOOL_DEVICE T Shift(T last) {
    const T first = at[0];
#pragma unroll
    for (int i = 0; i + 1 < kWidth; ++i) at[i] = at[i + 1];
    at[kWidth - 1] = last;
    return first;
  }

  T at[kWidth];
};

// Gives f of the packs' elements, lane by lane.
template <class F, class... T>
SPOOL_DEVICE auto Lanewise(const F& f, const Pack<T>&... packs) {
  Pack<decltype(f(packs.at[0]...))> result;
#pragma unroll
  for (int i = 0; i < kPack; ++i) result.at[i] = f(packs.at[i]...);
  return result;
}

// Calls visit(first, valid) for each pack of `count` elements, sharing them among all the threads of the grid.
template <class Index, int kWidth = kPack, class Visit>
SPOOL_DEVICE void ForEachPack(int64_t count, const Visit& visit) {
  const auto end = static_cast<Index>(count);
  const Index step = static_cast<Index>(gridDim.x) * blockDim.x * kWidth;
  for (Index first = (static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x) * kWidth; first < end; first += step) {
    visit(first, static_cast<int>(Least<Index>(end - first, kWidth)));
  }
}

// Where an element of a view lies, and those that follow it. Index is int if that holds every position and offset.
template <class Index>
class Cursor {
 public:
  SPOOL_DEVICE Cursor(const View& view, Index position) : view_(view), position_(position) { Seek(); }

  // In elements from view.data.
  SPOOL_DEVICE Index offset() const { return offset_; }

  // Whether a whole pack from here lies `stride` apart.
  SPOOL_DEVICE bool Spans(int stride) const { return left_ >= kPack && view_.strides[0] == stride; }
  SPOOL_DEVICE bool IsAligned(int element_bytes, Index shift = 0) const {
    const auto address = reinterpret_cast<unsigned long long>(view_.data) + int64_t{offset_ + shift} * element_bytes;
    return (address & (Least(element_bytes * kPack, 16) - 1)) == 0;
  }

  SPOOL_DEVICE void Next() {
    ++position_;
    offset_ += static_cast<Index>(view_.strides[0]);
    if (--left_ == 0) Seek();
  }

 private:
  SPOOL_DEVICE void Seek() {
    Index position = position_;
    offset_ = 0;
    left_ = static_cast<Index>(view_.sizes[0]) - position;
#pragma unroll 1
    for (int axis = 0; axis + 1 < view_.axes; ++axis) {
      const auto size = static_cast<Index>(view_.sizes[axis]);
      const Index rest = position / size;
      const Index along = position - rest * size;
      if (axis == 0) left_ = size - along;
      offset_ += along * static_cast<Index>(view_.strides[axis]);
      position = rest;
    }
    offset_ += position * static_cast<Index>(view_.strides[view_.axes - 1]);
  }

  const View& view_;
  Index position_;
  Index offset_;
  // Along the innermost axis.
  Index left_;
};

template <class Index>
SPOOL_DEVICE Index Offset(const View& view, Index position) {
  return Cursor<Index>(view, position).offset();
}

// Reads `valid` elements through whole(offset) or one(offset). The other lanes repeat the last.
template <class T, class Index, class Whole, class One>
SPOOL_DEVICE Pack<T> Gathered(Cursor<Index> cursor, int valid, bool aligned, const Whole& whole, const One& one) {
  if (valid == kPack && aligned && cursor.Spans(1)) return whole(cursor.offset());
  Pack<T> pack = Pack<T>::Of(one(cursor.offset()));
  if (cursor.Spans(0)) return pack;
#pragma unroll 1
  for (int i = 1; i < kPack; ++i) {
    if (i < valid) cursor.Next();
    pack.Shift(i < valid ? one(cursor.offset()) : pack.at[kPack - 1]);
  }
  return pack;
}

// Writes them through whole(offset) or one(offset, element).
template <class T, class Index, class Whole, class One>
SPOOL_DEVICE void Scattered(Cursor<Index> cursor, int valid, bool aligned, Pack<T> pack, const Whole& whole,
                            const One& one) {
  if (valid == kPack && aligned && cursor.Spans(1)) return whole(cursor.offset());
#pragma unroll 1
  for (int i = 0; i < valid; ++i) {
    if (i > 0) cursor.Next();
    one(cursor.offset(), pack.Shift(pack.at[0]));
  }
}

// For a view that has data, whose elements are T. `shift` is added to their offsets.
template <class T, class Index>
SPOOL_DEVICE Pack<T> ReadPack(const View& view, Index first, int valid, Index shift = 0) {
  const T* data = static_cast<const T*>(view.data) + shift;
  const Cursor<Index> cursor(view, first);
  return Gathered<T>(
      cursor, valid, cursor.IsAligned(sizeof(T), shift),
      [&](Index at) { return *reinterpret_cast<const Pack<T>*>(data + at); }, [&](Index at) { return data[at]; });
}

}  // namespace spool::internal::cuda
