// Reads IDX files, the format of MNIST and Fashion-MNIST.
#pragma once

#include <spool/abstract/tensor.h>

#include <absl/status/statusor.h>

#include <string>

namespace spool {

// The array in the file, which may be gzipped. 16-bit integers become i32. A file that is cut off,
// damaged, or longer than its header says is refused, and no memory is taken for more data than the file can hold.
absl::StatusOr<Tensor> LoadIdx(const std::string& path);

}  // namespace spool
