// Gather, Scatter and ScatterAdd.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/base/message.h>
#include <spool/base/platform/intrinsics.h>
#include <spool/ops/array/refusals.h>
#include <spool/ops/attributes.h>

#include <atomic>
#include <cstring>

namespace spool::internal {
namespace {

// Pairs each run of elements in the index's shape with the run in the indexed tensor that it stands for.
class IndexWalk {
 public:
  // The indexed tensor and the updates or the result are walked with their axes in `order`.
  IndexWalk(const CpuKernelCall& call, const Axes& order)
      : call_(call),
        axis_(call.attr(attr::kAxis)),
        indexed_(AroundAxisIn(order, call.input(0).shape(), axis_)),
        entries_(call.input(1).shape()[axis_]),
        least_(call.attr(attr::kWrap) ? -indexed_.size : 0),
        original_(call.input(0), call.input(0).shape(), order),
        indices_(call.input(1)) {
    // An index that is broadcast over the inner axes, as Take's is, names a whole row at once.
    const Shape shape = call.input(1).shape().Permuted(order);
    const Dims strides = call.input(1).strides().Permuted(order);
    const int64_t first_inner = std::ranges::find(order, axis_) - order.begin() + 1;
    bool whole_rows = true;
    for (int64_t axis = first_inner; axis < strides.size(); ++axis)
      whole_rows &= strides[axis] == 0 || shape[axis] == 1;
    run_ = whole_rows ? indexed_.inner : 1;
    const int64_t axes = whole_rows ? first_inner : strides.size();
    indices_ = StridedArray(call.input(1).data(), DType::kI64, shape.First(axes), strides.First(axes));
  }

  const StridedArray& original() const { return original_; }
  int64_t run() const { return run_; }

  // Calls visit(position in the index, position in the indexed tensor) for each run. Runs that can name the same
  // element are visited in order, on one thread. Before them, it may copy the indexed tensor to `copy`.
  template <class Visit>
  absl::Status ForEachRun(const Visit& given, char* copy = nullptr) const {
    // With nothing else in this loop, the processor waits for many places in memory at once.
    return ForEachTile(copy, [&](const Tile& tile) {
      const Visit visit = given;
      const auto [first, indices, limit, base, step, scale] = tile;
      const int64_t run = run_;
      const int64_t count = std::ssize(indices);
      int64_t i = 0;
      if (scale == 1 && run == 1) {
        SPOOL_UNROLL(4)
        for (; i < count; ++i) {
          if (static_cast<uint64_t>(indices[i]) >= limit) break;
          visit(first + i, base + indices[i]);
        }
      }
      for (; i < count && static_cast<uint64_t>(indices[i]) < limit; ++i)
        visit(first + i * run, base + i * step + indices[i] * scale);
      return i;
    });
  }

 private:
  // Index i stands for the place base + i * step + indices[i] * scale.
  struct Tile {
    int64_t first;
    absl::Span<const int64_t> indices;
    uint64_t limit = UINT64_MAX;
    int64_t base = 0;
    int64_t step = 0;
    int64_t scale = 1;
  };
  // Visits each place, until an index is negative or reaches the limit. Gives how many it has visited.
  using TileVisitor = absl::FunctionRef<int64_t(const Tile&)>;

  absl::Status ForEachTile(char* copy, TileVisitor visit) const {
    std::atomic<bool> in_range = true;
    const int64_t slab = indexed_.size * indexed_.inner;
    // A piece at a time, so that the visits find the copy in cache.
    const int64_t piece = copy != nullptr ? 4 * kTile / slab + 1 : indexed_.outer;
    call_.device().ParallelFor(indexed_.outer, 4 * entries_ * indexed_.inner, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += piece) {
        const int64_t count = std::min(piece, end - first);
        if (copy != nullptr)
          original_.Copy(call_.device().simd(), first * slab, count * slab,
                         copy + first * slab * SizeOf(call_.input(0).dtype()));
        if (Walk(first, first + count, visit) != nullptr) in_range = false;
      }
    });
    if (in_range) return absl::OkStatus();
    return BadIndex(*Walk(0, indexed_.outer, [](const Tile&) { return int64_t{0}; }), axis_, call_.input(0).spec());
  }

  // Gives the first index that is out of range, or null.
  const int64_t* Walk(int64_t outer, int64_t outer_end, TileVisitor visit) const {
    const int64_t size = indexed_.size;
    const int64_t inner = indexed_.inner;
    // In so many runs, only the index changes, and else the column.
    const bool by_columns = inner > run_;
    const int64_t line = by_columns ? inner : entries_;
    const int64_t lines_per_outer = by_columns ? entries_ : 1;
    const int64_t end = outer_end * lines_per_outer * line;
    StridedReader reader(call_.device().simd(), indices_);
    // Along a line that is long enough, an index that is not negative needs no table of places.
    const bool direct = line >= 32;
    // A row of which most lines of the cache are wanted comes faster in order. Processors drop so many prefetches.
    const int64_t row_bytes = size * SizeOf(call_.input(0).dtype());
    const char* const dense_rows =
        inner == 1 && row_bytes > 4096 && 64 * line >= row_bytes ? original_.dense() : nullptr;
    int64_t count = 0;
    int64_t in_line = 0;
    int64_t lines_done = 0;
    const auto advance = [&](int64_t runs) {
      in_line += runs;
      if (in_line < line) return;
      in_line = 0;
      if (++lines_done < lines_per_outer) return;
      lines_done = 0;
      ++outer;
    };
    const auto base = [&] { return outer * size * inner + (by_columns ? in_line : 0); };
    for (int64_t first = outer * lines_per_outer * line; first < end; first += count) {
      count = std::min(kTile, direct ? line - in_line : end - first);
      const auto* indices = static_cast<const int64_t*>(reader.Read(first, count));
      for (int64_t at = 0; dense_rows != nullptr && in_line == 0 && at < row_bytes; at += 64)
        [[maybe_unused]] const char touched = *static_cast<const volatile char*>(dense_rows + outer * row_bytes + at);
      const Tile tile{
          first * run_, {indices, static_cast<size_t>(count)}, static_cast<uint64_t>(size), base(), by_columns ? 1 : 0,
          inner};
      if (const int64_t visited = direct ? visit(tile) : 0; visited > 0) {
        count = visited;
        advance(count);
        continue;
      }
      int64_t places[kTile];
      int64_t signs = 0;
      for (int64_t i = 0, least = least_; i < count; ++i) {
        signs |= (indices[i] - least) | (size - 1 - indices[i]);
        places[i] = indices[i] + (size & -static_cast<int64_t>(static_cast<uint64_t>(indices[i]) >> 63));
      }
      if (signs < 0) {
        const int64_t* bad = std::find_if(indices, indices + count, [&](int64_t i) { return i < least_ || i >= size; });
        return reinterpret_cast<const int64_t*>(reader.Address(first + (bad - indices)));
      }
      for (int64_t i = 0; i < count;) {
        const int64_t stop = std::min(count, i + line - in_line);
        int64_t start = base();
        advance(stop - i);
        for (; i < stop && inner == 1; ++i) places[i] += start;
        for (; i < stop; ++i, start += by_columns ? 1 : 0) places[i] = places[i] * inner + start;
      }
      visit({first * run_, {places, static_cast<size_t>(count)}});
    }
    return nullptr;
  }

  const CpuKernelCall& call_;
  int64_t axis_;
  AroundAxis indexed_;
  int64_t entries_;
  int64_t least_;
  StridedArray original_;
  StridedArray indices_;
  int64_t run_;
};

// Runs that are too short to pay for a call of memcpy are copied an element at a time.
template <class T>
void CopyRun(const T* from, int64_t run, T* to) {
  if (run > 4) return void(std::memcpy(to, from, run * sizeof(T)));
  for (int64_t i = 0; i < 4; ++i) to[std::min(i, run - 1)] = from[std::min(i, run - 1)];
}

// `array` itself if it lies in `order`, and otherwise a copy in `copy`. Null if memory runs out.
const void* InOrder(const CpuDevice& device, const StridedHandle& array, const Axes& order, Tensor& copy) {
  if (LiesIn(array, order)) return array.data();
  copy = device.Allocate(array.spec(), StridesIn(array.shape(), order));
  if (!copy.defined()) return nullptr;
  device.CopyInto(array, ArrayOf(copy));
  return ArrayOf(copy).data();
}

// Where the part of `array` starts that the indices name, if they only count up along the axis, as those of a
// DynamicSlice do. Otherwise null.
char* StartOfSlice(const CpuKernelCall& call, const StridedHandle& array) {
  const StridedHandle& indices = call.input(1);
  const int64_t axis = call.attr(attr::kAxis);
  const Dims strides = indices.strides();
  const int64_t count = indices.shape()[axis];
  if (indices.size() == 0 || (count > 1 && strides[axis] == 0)) return nullptr;
  for (int other = 0; other < strides.size(); ++other) {
    if (other != axis && strides[other] != 0 && indices.shape()[other] > 1) return nullptr;
  }
  const auto* const index = call.in<int64_t>(1);
  if (index[0] < 0 || index[0] > array.shape()[axis] - count) return nullptr;
  for (int64_t i = 1; i < count; ++i) {
    if (index[i * strides[axis]] != index[0] + i) return nullptr;
  }
  return static_cast<char*>(array.data()) + index[0] * array.strides()[axis] * SizeOf(array.dtype());
}

// T is any type of the elements' size.
template <class T>
absl::Status Gather(const CpuKernelCall& call) {
  const StridedHandle& x = call.input(0);
  const Axes order = OrderOf(x);
  const IndexWalk walk(call, order);
  const int64_t run = walk.run();
  T* const out = call.out<T>();
  // Finding an element among gaps takes divisions, which cost more than a copy unless few are wanted.
  if (walk.original().dense() == nullptr && 16 * (call.output().size() / run) < x.size()) {
    return walk.ForEachRun([&](int64_t to, int64_t from) {
      if (run == 1) return void(std::memcpy(out + to, walk.original().Address(from), sizeof(T)));
      walk.original().Copy(call.device().simd(), from, run, out + to);
    });
  }
  Tensor copy;
  const auto* const in = static_cast<const T*>(InOrder(call.device(), x, order, copy));
  if (in == nullptr) return OutOfMemory(x.spec());
  if (run == 1) return walk.ForEachRun([=](int64_t to, int64_t from) { out[to] = in[from]; });
  return walk.ForEachRun([=](int64_t to, int64_t from) { CopyRun(in + from, run, out + to); });
}

template <class T>
absl::Status AddRuns(const IndexWalk& walk, const T* in, T* out, char* start) {
  const int64_t run = walk.run();
  if (run == 1) return walk.ForEachRun([=](int64_t from, int64_t to) { out[to] += in[from]; }, start);
  const auto add_run = [=](int64_t from, int64_t to) {
    for (int64_t i = 0; i < run; ++i) out[to + i] += in[from + i];
  };
  return walk.ForEachRun(add_run, start);
}

// Sums in f32, and rounds once.
absl::Status AddHalves(const CpuKernelCall& call, const IndexWalk& walk, const uint16_t* updates, char* start) {
  const SimdKernels& simd = call.device().simd();
  const DType dtype = call.output().dtype();
  const int64_t run = walk.run();
  const int64_t size = call.output().size();
  auto* const out = call.out<uint16_t>();
  // Short runs are slow to convert one by one. Else only the places that are added to are converted, or ever touched.
  const bool whole = 64 * (call.input(2).size() / run) >= size && run < 64;
  const Scratch<float> wide(call.device(), 1, size + (whole ? call.input(2).size() : 0));
  SPOOL_RETURN_IF_ERROR(wide.status());
  float* const sums = wide[0];
  if (whole) {
    CopyUnlessInPlace(call, 0);
    simd.Convert(dtype, out, DType::kF32, sums, size);
    simd.Convert(dtype, updates, DType::kF32, sums + size, call.input(2).size());
    SPOOL_RETURN_IF_ERROR(AddRuns(walk, sums + size, sums, nullptr));
    simd.Convert(DType::kF32, sums, dtype, out, size);
    return absl::OkStatus();
  }
  const auto widen = [&](int64_t, int64_t to) { simd.Convert(dtype, out + to, DType::kF32, sums + to, run); };
  const auto add = [&](int64_t from, int64_t to) {
    float terms[kTile];
    for (int64_t done = 0; done < run; done += kTile) {
      const int64_t count = std::min(kTile, run - done);
      simd.Convert(dtype, updates + from + done, DType::kF32, terms, count);
      for (int64_t i = 0; i < count; ++i) sums[to + done + i] += terms[i];
    }
  };
  const auto round = [&](int64_t, int64_t to) { simd.Convert(DType::kF32, sums + to, dtype, out + to, run); };
  SPOOL_RETURN_IF_ERROR(walk.ForEachRun(widen, start));
  SPOOL_RETURN_IF_ERROR(walk.ForEachRun(add));
  return walk.ForEachRun(round);
}

}  // namespace

absl::Status GatherKernel(const CpuKernelCall& call) {
  const StridedHandle& out = call.output();
  if (const char* slice = StartOfSlice(call, call.input(0))) {
    CopyStrided(call.device(), out.spec(), slice, call.input(0).strides(), out.data(), out.strides());
    return absl::OkStatus();
  }
  return WithBitsOf(call.input(0).dtype(), [&]<class T>(T) { return Gather<T>(call); });
}

absl::Status ScatterKernel(const CpuKernelCall& call) {
  const DType dtype = call.output().dtype();
  if (char* slice = call.def().id == ops::kScatterId ? StartOfSlice(call, call.output()) : nullptr) {
    CopyUnlessInPlace(call, 0);
    const StridedHandle& part = call.input(2);
    CopyStrided(call.device(), part.spec(), part.data(), part.strides(), slice, call.output().strides());
    return absl::OkStatus();
  }
  const Axes order = OrderOf(call.output());
  Tensor copy;
  const void* const updates = InOrder(call.device(), call.input(2), order, copy);
  if (updates == nullptr) return OutOfMemory(call.input(2).spec());
  const IndexWalk walk(call, order);
  char* const start = call.input(0).data() != call.output().data() ? call.out<char>() : nullptr;
  if (call.def().id == ops::kScatterAddId) {
    if (IsHalf(dtype)) return AddHalves(call, walk, static_cast<const uint16_t*>(updates), start);
    return WithArithmeticType(dtype, [&]<class T>(T) {
      using Sum = std::conditional_t<std::is_same_v<T, int8_t>, uint8_t, T>;
      return AddRuns(walk, static_cast<const Sum*>(updates), call.out<Sum>(), start);
    });
  }
  return WithBitsOf(dtype, [&]<class T>(T) {
    const auto place = [in = static_cast<const T*>(updates), out = call.out<T>(), run = walk.run()](int64_t from,
                                                                                                    int64_t to) {
      run == 1 ? void(out[to] = in[from]) : CopyRun(in + from, run, out + to);
    };
    return walk.ForEachRun(place, start);
  });
}

}  // namespace spool::internal
