// Describes an ONNX file, even one that Spool cannot run.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace spool::internal::onnx {

// A line for each opset, input, output, initializer and operator, with tabs between its parts.
absl::StatusOr<std::string> ListModel(const std::string& path);

}  // namespace spool::internal::onnx
