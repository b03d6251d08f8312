// Reads IDX files, the format of MNIST and Fashion-MNIST.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/status/statusor.h>

#include <string>

namespace spool {

// The array in the file, which may be gzipped. Signed 8-bit and 16-bit integers become i32. A file that is cut off,
// damaged, or longer than its header says is refused, and memory is taken only as its data arrives.
absl::StatusOr<Tensor> LoadIdx(const std::string& path);

}  // namespace spool
