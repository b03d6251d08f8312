// Gather, Scatter and ScatterAdd.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/base/message.h>
#include <spool/ops/array/refusals.h>
#include <spool/ops/attributes.h>

#include <atomic>
#include <cstring>

namespace spool::internal {
namespace {

// Pairs each run of elements in the index's shape with the run in the indexed tensor that it stands for.
class IndexWalk {
 public:
  explicit IndexWalk(const CpuKernelCall& call)
      : call_(call),
        axis_(call.attr(attr::kAxis)),
        indexed_(call.input(0).shape(), axis_),
        entries_(call.input(1).shape()[axis_]),
        least_(call.attr(attr::kWrap) ? -indexed_.size : 0) {
    // An index that is broadcast over the inner axes, as Take's is, names a whole row at once.
    const StridedHandle& index = call.input(1);
    const Dims strides = index.strides();
    bool whole_rows = true;
    for (int axis = static_cast<int>(axis_) + 1; axis < strides.size(); ++axis) {
      whole_rows &= strides[axis] == 0 || index.shape()[axis] == 1;
    }
    run_ = whole_rows ? indexed_.inner : 1;
    const int64_t axes = whole_rows ? axis_ + 1 : strides.size();
    reader_ = StridedReader(index.data(), DType::kI64, index.shape().First(axes), strides.First(axes));
  }

  int64_t run() const { return run_; }

  // Calls visit(position in the index, position in the indexed tensor) for each run. Runs that can name the same
  // element are visited in order, on one thread. Before them, it may copy the indexed tensor to `copy`.
  template <class Visit>
  absl::Status ForEachRun(const Visit& visit, char* copy = nullptr) const {
    std::atomic<bool> in_range = true;
    const StridedReader original(call_.input(0));
    const int64_t slab = indexed_.size * indexed_.inner;
    // A piece at a time, so that the visits find the copy in cache.
    const int64_t piece = copy != nullptr ? 4 * kTile / slab + 1 : indexed_.outer;
    call_.device().ParallelFor(indexed_.outer, 4 * entries_ * indexed_.inner, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += piece) {
        const int64_t count = std::min(piece, end - first);
        if (copy != nullptr)
          original.Copy(first * slab, count * slab, copy + first * slab * SizeOf(call_.input(0).dtype()));
        if (Walk(first, first + count, visit) != nullptr) in_range = false;
      }
    });
    if (in_range) return absl::OkStatus();
    return BadIndex(*Walk(0, indexed_.outer, [](int64_t, int64_t) {}), axis_, call_.input(0).spec());
  }

 private:
  // Gives the first index that is out of range, or null.
  template <class Visit>
  const int64_t* Walk(int64_t outer, int64_t outer_end, const Visit visit) const {
    const int64_t runs_per_outer = entries_ * (indexed_.inner / run_);
    const int64_t end = outer_end * runs_per_outer;
    StridedReader reader = reader_;
    TileBuffer buffer;
    int64_t entry = 0;
    int64_t column = 0;
    for (int64_t first = outer * runs_per_outer; first < end; first += kTile) {
      const int64_t count = std::min(kTile, end - first);
      const auto* indices = static_cast<const int64_t*>(reader.Read(first, count, &buffer));
      // Along the last axis, there is less to keep track of.
      for (int64_t i = 0; i < count && indexed_.inner == 1;) {
        const int64_t row = outer * indexed_.size;
        const int64_t stop = std::min(count, i + entries_ - entry);
        const auto size = static_cast<uint64_t>(indexed_.size);
        for (entry += stop - i; i < stop; ++i) {
          const int64_t index = indices[i];
          if (static_cast<uint64_t>(index) < size) [[likely]] {
            visit(first + i, row + index);
          } else if (index < 0 && index >= least_) {
            visit(first + i, row + indexed_.size + index);
          } else {
            return reinterpret_cast<const int64_t*>(reader.Address(first + i));
          }
        }
        if (entry == entries_) {
          entry = 0;
          ++outer;
        }
      }
      for (int64_t i = 0; i < count && indexed_.inner > 1; ++i) {
        const int64_t index = indices[i];
        if (index < least_ || index >= indexed_.size) {
          return reinterpret_cast<const int64_t*>(reader.Address(first + i));
        }
        visit((first + i) * run_, ((outer + (index < 0 ? 1 : 0)) * indexed_.size + index) * indexed_.inner + column);
        column += run_;
        if (column < indexed_.inner) continue;
        column = 0;
        if (++entry < entries_) continue;
        entry = 0;
        ++outer;
      }
    }
    return nullptr;
  }

  const CpuKernelCall& call_;
  int64_t axis_;
  AroundAxis indexed_;
  int64_t entries_;
  int64_t least_;
  int64_t run_;
  StridedReader reader_;
};

template <class T>
absl::Status Gather(const CpuKernelCall& call) {
  const IndexWalk walk(call);
  T* out = call.out<T>();
  if (walk.run() == 1 && call.input(0).dense()) {
    return walk.ForEachRun([out, in = call.in<T>(0)](int64_t to, int64_t from) { out[to] = in[from]; });
  }
  const StridedReader source(call.input(0));
  return walk.ForEachRun([&](int64_t to, int64_t from) { source.Copy(from, walk.run(), out + to); });
}

template <class T>
absl::Status Scatter(const CpuKernelCall& call) {
  const StridedHandle& updates = call.input(2);
  const Tensor copy = updates.dense() ? Tensor() : call.device().Copy(updates, updates.dtype());
  if (!updates.dense() && !copy.defined()) return OutOfMemory(updates.spec());
  const auto* in = static_cast<const T*>(updates.dense() ? updates.data() : ArrayOf(copy).data());
  const IndexWalk walk(call);
  T* out = call.out<T>();
  char* const start = call.input(0).data() != out ? call.out<char>() : nullptr;
  const int64_t run = walk.run();
  if constexpr (IsArithmetic(DTypeOf<T>())) {
    if (call.def().id == ops::kScatterAddId) {
      if (run == 1) return walk.ForEachRun([=](int64_t from, int64_t to) { out[to] += in[from]; }, start);
      const auto add_run = [=](int64_t from, int64_t to) {
        for (int64_t i = 0; i < run; ++i) out[to + i] += in[from + i];
      };
      return walk.ForEachRun(add_run, start);
    }
  }
  return walk.ForEachRun([=](int64_t from, int64_t to) { std::copy_n(in + from, run, out + to); }, start);
}

}  // namespace

absl::Status GatherKernel(const CpuKernelCall& call) {
  return WithElementType(call.input(0).dtype(), [&]<class T>(T) { return Gather<T>(call); });
}

absl::Status ScatterKernel(const CpuKernelCall& call) {
  return WithElementType(call.input(0).dtype(), [&]<class T>(T) { return Scatter<T>(call); });
}

}  // namespace spool::internal
