// A job's copies.
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/kernels/elementwise.h>

namespace spool::internal::cuda {
namespace {

constexpr int64_t kTile = ConvertParams::kTile;

int64_t Parts(int64_t whole, int64_t part) { return (whole + part - 1) / part; }

// Nothing unless the copy is a plain one, or a batch of transpositions.
std::optional<ConvertParams::Entry> AsEntry(const Array& from, const Array& to) {
  if (IsComplex(to.dtype)) return std::nullopt;
  const Axes order = OrderOf(to);
  if (from.data == nullptr || from.shape != to.shape || to.size() == 0 || !LiesIn(to, order)) return std::nullopt;
  const View read = from.Permuted(order);
  ConvertParams::Entry entry{from.data, to.data, 1, 1, to.size(), read.dtype, static_cast<unsigned char>(to.dtype)};
  if (read.axes == 1) return read.strides[0] == 1 ? std::optional(entry) : std::nullopt;
  entry.rows = read.sizes[0];
  entry.columns = read.sizes[1];
  entry.count = to.size() / (entry.rows * entry.columns);
  const bool transposes = read.strides[0] == entry.columns && read.strides[1] == 1 &&
                          (read.axes == 2 || (read.axes == 3 && read.strides[2] == entry.rows * entry.columns));
  return transposes ? std::optional(entry) : std::nullopt;
}

void ConvertAll(Job& job, DType dtype, absl::Span<const ConvertParams::Entry> entries) {
  const auto chunks_of = [](const ConvertParams::Entry& entry) {
    return entry.rows == 1 ? ChunksOfPacks(entry.columns, kBlock)
                           : entry.count * Parts(entry.rows, kTile) * Parts(entry.columns, kTile);
  };
  ConvertParams params{};
  Job::InBatches(params.batch, entries, kBlock, chunks_of, [&](Job::Grid grid) {
    grid.shared_bytes = static_cast<int>(kTile * (kTile + 1) * (IsFloating(dtype) ? SizeOf(Widened(dtype)) : 8));
    job.Launch(ConvertKernel(dtype), grid, params);
  });
}

}  // namespace

void Job::Copy(const Array& from, const Array& to) {
  const std::optional<ConvertParams::Entry> entry = AsEntry(from, to);
  // A tile that is mostly empty costs more than it saves.
  if (entry.has_value() && std::min(entry->rows, entry->columns) >= kTile / 2)
    return ConvertAll(*this, from.dtype, {*entry});
  Map(MapParams::kCopy, {from}, to);
}

void Job::CopyAll(absl::Span<const std::pair<Array, Array>> copies) {
  PooledVector<ConvertParams::Entry> entries[kNumDTypes];
  for (const auto& [from, to] : copies) {
    const std::optional<ConvertParams::Entry> entry = AsEntry(from, to);
    entry.has_value() ? entries[static_cast<int>(Widened(from.dtype))].push_back(*entry) : Copy(from, to);
  }
  for (const DType dtype : kRealDTypes) ConvertAll(*this, dtype, entries[static_cast<int>(dtype)]);
}

void Job::MoveAll(absl::Span<const MoveParams::Entry> entries, const bool* clear) {
  if (entries.empty()) return;
  const int threads =
      Threads(Parts(std::ranges::max(entries, {}, &MoveParams::Entry::bytes).bytes, MoveParams::kThreadBytes)).threads;
  MoveParams params{clear, {}};
  InBatches(
      params.batch, entries, threads,
      [&](const MoveParams::Entry& entry) { return Parts(entry.bytes, int64_t{threads} * MoveParams::kThreadBytes); },
      [&](const Grid& grid) { Launch(MoveKernel(), grid, params); });
}

}  // namespace spool::internal::cuda
