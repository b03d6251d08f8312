// FilterBlocks: how threads share the sums of a convolution's weight gradient, in an order that does not depend on
// them.
#pragma once

#include <spool/backends/cpu/conv/convolution.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/base/message.h>

#include <algorithm>

namespace spool::internal {

// Adjacent filters of one group.
struct FilterBlock {
  int64_t group;
  int64_t first;
  int64_t filters;
};

// Each block sums over all the chunks of the images. If there are few blocks, the chunks are cut into parts too.
struct FilterBlocks {
  // A block's width is a multiple of `unit`, as `widest` is.
  FilterBlocks(const Convolution& conv, int64_t all_chunks, int64_t widest, int64_t unit)
      : filters(conv.results),
        chunks(all_chunks),
        width(RoundedUp(EvenPiece(filters, widest), unit)),
        count(conv.groups * DivideUp(filters, width)),
        parts(std::clamp<int64_t>(std::min(8 / count, chunks / 4), 1, 8)) {}

  int64_t jobs() const { return count * parts; }
  FilterBlock operator[](int64_t i) const {
    const int64_t first = i % DivideUp(filters, width) * width;
    return {i / DivideUp(filters, width), first, std::min(width, filters - first)};
  }

  // Calls add(task, block, chunk, sums), which adds to `size` sums, for each chunk, and then store(block, sums).
  template <class T>
  absl::Status Sum(const CpuDevice& device, int tasks, int64_t size,
                   absl::FunctionRef<void(int, const FilterBlock&, int64_t, T*)> add,
                   absl::FunctionRef<void(const FilterBlock&, T*)> store) const {
    const Scratch<T> sums(device, parts > 1 ? static_cast<int>(jobs()) : tasks, size);
    SPOOL_RETURN_IF_ERROR(sums.status());
    device.Spread(tasks, jobs(), [&](int task, int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) {
        T* const own = sums[parts > 1 ? job : task];
        std::fill_n(own, size, T{0});
        for (int64_t i = chunks * (job % parts) / parts; i < chunks * (job % parts + 1) / parts; ++i)
          add(task, (*this)[job / parts], i, own);
        if (parts == 1) store((*this)[job], own);
      }
    });
    for (int64_t job = 0; job < jobs() && parts > 1; job += parts) {
      for (int64_t part = 1; part < parts; ++part)
        std::transform(sums[job], sums[job] + size, sums[job + part], sums[job], std::plus());
      store((*this)[job / parts], sums[job]);
    }
    return absl::OkStatus();
  }

  int64_t filters;
  int64_t chunks;
  int64_t width;
  int64_t count;
  int64_t parts;
};

}  // namespace spool::internal
