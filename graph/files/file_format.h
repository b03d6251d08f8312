// What the writer and the reader of graph files agree on. docs/formats.md describes the format.
#pragma once

#include <spool/abstract/attribute.h>
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>

#include <bit>
#include <cstdint>
#include <string_view>

namespace spool::internal::graph_file {

inline constexpr std::string_view kMagic = "SPOOLGRF";
inline constexpr uint32_t kVersion = 2;
// The magic, the version and the length of the body come first, and the body's checksum last.
inline constexpr size_t kHeaderBytes = 20;
inline constexpr size_t kTrailerBytes = 4;

// The writer refuses what the reader would.
class Limits {
 public:
  // Of functions within functions.
  static absl::Status CheckDepth(int depth) {
    return depth <= kMaxNesting ? absl::OkStatus()
                                : Invalid("its functions are nested more than ", kMaxNesting, " deep");
  }
  // These count over the graph and all its functions.
  absl::Status AddValues(int64_t count) { return Check(values_ += count, " values"); }
  absl::Status AddNodes(int64_t count) { return Check(nodes_ += count, " nodes"); }

 private:
  static constexpr int kMaxNesting = 64;
  static constexpr int64_t kMaxParts = 1 << 20;

  static absl::Status Check(int64_t total, const char* what) {
    return total <= kMaxParts ? absl::OkStatus() : Invalid("it has more than ", kMaxParts, what);
  }

  int64_t values_ = 0;
  int64_t nodes_ = 0;
};

// No file has the last: see GraphLinks.
enum Role : int64_t { kComputed, kConstant, kVariable, kImmediate, kLinked };

static_assert(std::endian::native == std::endian::little, "Numbers are stored as they lie in memory");
// By their codes in a file.
inline constexpr DType kFileDTypes[] = {DType::kBool, DType::kU8,  DType::kI32, DType::kI64, DType::kF16, DType::kBF16,
                                        DType::kF32,  DType::kF64, DType::kI8,  DType::kC64, DType::kC128};
static_assert(std::size(kFileDTypes) == kNumDTypes);

// An attribute's type is stored as its position here.
static_assert(
    std::is_same_v<AttrValue, std::variant<bool, int64_t, double, DType, Dims, std::string, FunctionPtr, ResourcePtr>>);

inline uint32_t Checksum(std::string_view bytes) { return Crc32(0, bytes); }

}  // namespace spool::internal::graph_file
