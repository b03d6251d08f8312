// ArgSort: by radix, or by selection where only the first few are wanted.
//
// Each element becomes an unsigned key in the wanted order. An entry is the leading bits of a key above the element's
// position, so entries are distinct, and sorting them breaks ties by position.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/strided_reader.h>
#include <spool/base/message.h>
#include <spool/base/platform/intrinsics.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace spool::internal {
namespace {

constexpr int kMaxDigitBits = 10;

int BitsIn(uint64_t value) { return static_cast<int>(std::bit_width(value)); }

// The two zeros are one key, and NaN is the greatest.
template <class T>
uint64_t KeyOf(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
    const Bits magnitude = std::bit_cast<Bits>(value) & kMagnitude;
    const Bits sign = std::bit_cast<Bits>(value) >> (8 * sizeof(T) - 1);
    const Bits ordered = value == value ? (magnitude ^ sign) - sign : kMagnitude;
    return static_cast<std::make_unsigned_t<Bits>>(ordered ^ ~kMagnitude);
  } else {
    return static_cast<uint64_t>(value) ^ (uint64_t{1} << 63);
  }
}

// The keys of one line of the input.
class LineKeys {
 public:
  LineKeys(const CpuKernelCall& call, const AroundAxis& shape)
      : call_(call),
        shape_(shape),
        dtype_(call.input(0).dtype()),
        wide_(IsFloating(dtype_) ? Widened(dtype_) : DType::kI64),
        flip_(call.attr(attr::kDescending) ? UINT64_MAX : 0) {}

  void MoveTo(int64_t line) {
    const int64_t start =
        shape_.inner == 1 ? line * shape_.size : line / shape_.inner * shape_.size * shape_.inner + line % shape_.inner;
    line_ = call_.in<char>(0) + start * SizeOf(dtype_);
  }

  // At most a tile. If the lines are dense, it may run on into the next.
  void Read(int64_t first, int64_t count, uint64_t* keys) const {
    TileBuffer room[2];
    ToKeys(Elements(first, count, room), count, keys);
  }

  // Calls visit(first position, count, keys) for the blocks of a tile, but for those with no key below bar().
  template <class Bar, class Visit>
  void ReadBelow(int64_t first, int64_t count, const Bar& bar, const Visit& visit) const {
    constexpr int64_t kBlock = 32;
    TileBuffer room[2];
    const char* const elements = static_cast<const char*>(Elements(first, count, room));
    // An extreme is NaN if an element is, and then says nothing about the others.
    const uint64_t unknown = IsFloating(wide_) ? (wide_ == DType::kF32 ? UINT32_MAX : UINT64_MAX) ^ flip_ : 0;
    uint64_t extremes[kTile / kBlock];
    uint64_t least[kTile / kBlock];
    call_.device()
        .simd()
        .Folding(flip_ != 0 ? Fold::kMax : Fold::kMin, wide_)
        .rows(elements, count / kBlock, kBlock, extremes);
    ToKeys(extremes, count / kBlock, least);
    for (int64_t at = 0; at < count; at += kBlock) {
      const int64_t width = std::min(kBlock, count - at);
      if (width == kBlock && least[at / kBlock] > bar() && least[at / kBlock] != unknown) continue;
      uint64_t keys[kBlock];
      ToKeys(elements + at * SizeOf(wide_), width, keys);
      visit(first + at, width, keys);
    }
  }

  uint64_t operator[](int64_t position) const {
    uint64_t key = 0;
    Read(position, 1, &key);
    return key;
  }

 private:
  // Dense, and in the wide dtype.
  const void* Elements(int64_t first, int64_t count, TileBuffer (&room)[2]) const {
    const int64_t bytes = SizeOf(dtype_);
    const void* elements = line_ + first * shape_.inner * bytes;
    if (shape_.inner > 1) {
      CopyElements(bytes, elements, shape_.inner * bytes, &room[0], bytes, count);
      elements = &room[0];
    }
    if (wide_ == dtype_) return elements;
    call_.device().simd().Convert(dtype_, elements, wide_, &room[1], count);
    return &room[1];
  }

  void ToKeys(const void* elements, int64_t count, uint64_t* keys) const {
    const auto read = [&, flip = flip_]<class T>(T) {
      std::transform(static_cast<const T*>(elements), static_cast<const T*>(elements) + count, keys,
                     [=](T x) { return KeyOf(x) ^ flip; });
    };
    wide_ == DType::kI64 ? read(int64_t{}) : WithFloatType(wide_, read);
  }

  const CpuKernelCall& call_;
  AroundAxis shape_;
  DType dtype_;
  DType wide_;
  uint64_t flip_;
  const char* line_ = nullptr;
};

// Calls visit(first, count) for each run of several entries that agree from bit `shift` up.
template <class Visit>
void ForEachTie(uint64_t* entries, int64_t count, int shift, const Visit& visit) {
  for (int64_t i = 1; i < count; ++i) {
    if ((entries[i] ^ entries[i - 1]) >> shift != 0) [[likely]]
      continue;
    const int64_t first = i - 1;
    while (i < count && (entries[i] ^ entries[first]) >> shift == 0) ++i;
    visit(first, i - first);
  }
}

struct Digit {
  int64_t Of(uint64_t entry) const { return static_cast<int64_t>(entry >> shift & ((uint64_t{1} << bits) - 1)); }
  int64_t buckets() const { return int64_t{1} << bits; }

  int shift;
  int bits;
};

// One stable pass on a digit. `ends` has the size of each bucket, and is left with its end.
template <bool kPrefetches>
void Distribute(const uint64_t* from, int64_t count, Digit digit, int64_t* ends, uint64_t* to) {
  std::exclusive_scan(ends, ends + digit.buckets(), ends, int64_t{0});
  // A few entries are read before any is placed: a load that follows a store to an unknown place may wait for it.
  constexpr int64_t kAtOnce = 4;
  int64_t first = 0;
  for (; first + kAtOnce <= count; first += kAtOnce) {
    uint64_t some[kAtOnce];
    int64_t places[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i) some[i] = from[first + i];
    for (int i = 0; i < kAtOnce; ++i) places[i] = ends[digit.Of(some[i])]++;
    for (int i = 0; i < kAtOnce; ++i) {
      to[places[i]] = some[i];
      if (kPrefetches) PrefetchLine<true, 2>(to + places[i] + 8);
    }
  }
  for (; first < count; ++first) to[ends[digit.Of(from[first])]++] = from[first];
}

// The entries agree from bit `top` up, and those that agree from `bottom` up are in order already.
void RadixSort(uint64_t* entries, uint64_t* spare, int64_t count, int top, int bottom) {
  constexpr int64_t kCached = 1 << 14;
  if (top <= bottom) return;
  if (count <= 16) {
    // Counting the lesser entries takes no branch that depends on them.
    for (int64_t i = 0; i < count; ++i) {
      int64_t lesser = 0;
      for (int64_t j = 0; j < count; ++j) lesser += entries[j] < entries[i] ? 1 : 0;
      spare[lesser] = entries[i];
    }
    return void(std::copy_n(spare, count, entries));
  }
  int64_t ends[2 << kMaxDigitBits];
  if (count > kCached) {
    const int bits = std::min({top - bottom, BitsIn(count) - 11, kMaxDigitBits});
    const Digit digit{top - bits, bits};
    std::fill_n(ends, digit.buckets(), 0);
    for (const uint64_t entry : absl::MakeSpan(entries, count)) ++ends[digit.Of(entry)];
    Distribute<true>(entries, count, digit, ends, spare);
    for (int64_t bucket = 0, first = 0; first < count; first = ends[bucket++]) {
      RadixSort(spare + first, entries + first, ends[bucket] - first, top - bits, bottom);
      std::copy(spare + first, spare + ends[bucket], entries + first);
    }
    return;
  }
  // Two digits tell nearly all of so few entries apart.
  const int bits = std::min(top - bottom, 2 * std::clamp(BitsIn(count) - 2, 4, kMaxDigitBits));
  const Digit low{top - bits, bits / 2};
  const Digit high{low.shift + low.bits, bits - low.bits};
  int64_t* const high_ends = ends + low.buckets();
  std::fill_n(ends, low.buckets() + high.buckets(), 0);
  for (const uint64_t entry : absl::MakeSpan(entries, count)) {
    ++ends[low.Of(entry)];
    ++high_ends[high.Of(entry)];
  }
  Distribute<false>(entries, count, low, ends, spare);
  Distribute<false>(spare, count, high, high_ends, entries);
  if (top - bits == bottom) return;
  ForEachTie(entries, count, top - bits,
             [&](int64_t first, int64_t tied) { RadixSort(entries + first, spare, tied, top - bits, bottom); });
}

// Sorts entries that hold as many as fit of the last `key_bits` of their keys, less `least`. The rest settle any ties.
void SortEntries(const LineKeys& keys, uint64_t least, int key_bits, int position_bits, uint64_t* entries,
                 uint64_t* spare, int64_t count) {
  const int left = std::max(key_bits + position_bits - 64, 0);
  RadixSort(entries, spare, count, key_bits - left + position_bits, position_bits);
  if (left == 0) return;
  ForEachTie(entries, count, position_bits, [&](int64_t first, int64_t tied) {
    for (uint64_t& entry : absl::MakeSpan(entries + first, tied)) {
      const uint64_t position = entry & ((uint64_t{1} << position_bits) - 1);
      const uint64_t rest = (keys[static_cast<int64_t>(position)] - least) & ((uint64_t{1} << left) - 1);
      entry = rest >> std::max(left + position_bits - 64, 0) << position_bits | position;
    }
    SortEntries(keys, least, left, position_bits, entries + first, spare, tied);
  });
}

// Both write `length` positions, which lie `stride` apart.
void SortLine(const LineKeys& keys, int64_t size, uint64_t* space, int64_t length, int64_t* out, int64_t stride) {
  uint64_t least = UINT64_MAX;
  uint64_t greatest = 0;
  for (int64_t first = 0; first < size; first += kTile) {
    const int64_t count = std::min(kTile, size - first);
    keys.Read(first, count, space + first);
    for (const uint64_t key : absl::MakeSpan(space + first, count)) {
      least = std::min(least, key);
      greatest = std::max(greatest, key);
    }
  }
  const int key_bits = BitsIn(greatest - least);
  const int position_bits = BitsIn(size - 1);
  const int left = std::max(key_bits + position_bits - 64, 0);
  for (int64_t i = 0; i < size; ++i) space[i] = (space[i] - least) >> left << position_bits | i;
  const bool in_result = stride == 1 && length == size;
  SortEntries(keys, least, key_bits, position_bits, space, in_result ? reinterpret_cast<uint64_t*>(out) : space + size,
              size);
  const uint64_t mask = (uint64_t{1} << position_bits) - 1;
  for (int64_t i = 0; i < length; ++i) out[i * stride] = static_cast<int64_t>(space[i] & mask);
}

constexpr int64_t kFewKeys = 16;

// The place of a key is the number of those that come before it, which takes no branch that depends on them.
void RankFewKeys(const uint64_t* keys, int64_t lines, int64_t size, int64_t length, int64_t* out) {
  for (int64_t line = 0; line < lines; ++line, keys += size, out += length) {
    int64_t order[kFewKeys];
    for (int64_t i = 0; i < size; ++i) {
      int64_t before = 0;
      SPOOL_UNROLL(4)
      for (int64_t j = 0; j < size; ++j)
        before += static_cast<int64_t>(keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
      order[before] = i;
    }
    for (int64_t i = 0; i < length; ++i) out[i] = order[i];
  }
}

using Candidate = std::pair<uint64_t, int64_t>;
int64_t RoomForCandidates(int64_t length) { return 2 * length + 64; }

// Keeps the candidates that beat the last of the best so far, and now and then drops all but the best.
void SelectFromLine(const LineKeys& keys, int64_t size, Candidate* best, int64_t length, int64_t* out, int64_t stride) {
  int64_t count = 0;
  uint64_t bar = UINT64_MAX;
  const auto consider = [&](int64_t first, int64_t width, const uint64_t* block) {
    for (int64_t i = 0; i < width; ++i) {
      if (block[i] >= bar && count >= length) continue;
      best[count++] = {block[i], first + i};
      if (count < RoomForCandidates(length)) continue;
      std::nth_element(best, best + length - 1, best + count);
      count = length;
      bar = best[length - 1].first;
    }
  };
  for (int64_t first = 0; first < size; first += kTile)
    keys.ReadBelow(
        first, std::min(kTile, size - first), [&] { return bar; }, consider);
  std::sort(best, best + count);
  for (int64_t i = 0; i < length; ++i) out[i * stride] = best[i].second;
}

}  // namespace

absl::Status ArgSortKernel(const CpuKernelCall& call) {
  const StridedHandle& x = call.input(0);
  const AroundAxis shape = AroundAxisIn(OrderOf(x), x.shape(), call.attr(attr::kAxis));
  const int64_t length = call.attr(attr::kLength);
  const bool selects = 16 * RoomForCandidates(length) <= shape.size;
  const int tasks = call.device().TasksFor(shape.outer * shape.inner, (selects ? 4 : 32) * shape.size);
  const Scratch<uint64_t> space(call.device(), tasks,
                                selects ? 0 : (shape.inner == 1 && length == shape.size ? 1 : 2) * shape.size);
  const Scratch<Candidate> candidates(call.device(), tasks, selects ? RoomForCandidates(length) : 0);
  for (const absl::Status& status : {space.status(), candidates.status()}) SPOOL_RETURN_IF_ERROR(status);
  call.device().Spread(tasks, shape.outer * shape.inner, [&](int task, int64_t begin, int64_t end) {
    LineKeys keys(call, shape);
    for (; begin < end && shape.inner == 1 && shape.size <= kFewKeys; begin += kTile / kFewKeys) {
      uint64_t tile[kTile];
      const int64_t lines = std::min(kTile / kFewKeys, end - begin);
      keys.MoveTo(begin);
      keys.Read(0, lines * shape.size, tile);
      RankFewKeys(tile, lines, shape.size, length, call.out<int64_t>() + begin * length);
    }
    for (int64_t line = begin; line < end; ++line) {
      keys.MoveTo(line);
      int64_t* const out = call.out<int64_t>() + line / shape.inner * length * shape.inner + line % shape.inner;
      if (selects) {
        SelectFromLine(keys, shape.size, candidates[task], length, out, shape.inner);
      } else {
        SortLine(keys, shape.size, space[task], length, out, shape.inner);
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace spool::internal
