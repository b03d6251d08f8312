// spool-inspect FILE: prints each tensor's name, its dtype and shape, and its first values, with tabs between.
#include <spool/base/quoting.h>
#include <spool/io/path.h>
#include <spool/io/tensor_file.h>
#include <spool/onnx/import/listing.h>
#include <spool/ops/complex.h>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <charconv>
#include <iostream>

#include "command_line.h"

namespace {

constexpr int64_t kShownValues = 6;
constexpr std::string_view kUsage =
    "Usage: spool-inspect [--plugin=LIBRARY]... FILE\n"
    "Lists the tensors of a safetensors, npy or npz file, or of an index of shards. For a file that ends in .onnx, it\n"
    "lists the inputs, outputs, initializers and operators. FILE may be a URL.\n";

// Each is the shortest text that reads back as the same T.
template <class T>
std::string Joined(const spool::Tensor& values) {
  std::string text;
  for (const T value : values.ToVector<T>().value_or(std::vector<T>())) {
    char digits[32];
    if (!text.empty()) text += ' ';
    value == value ? text.append(digits, std::to_chars(digits, std::end(digits), value).ptr) : text.append("nan");
  }
  return text;
}

absl::Status Print(const std::string& lines) {
  return std::cout << lines << std::flush ? absl::OkStatus() : absl::DataLossError("cannot write the output");
}

absl::Status Inspect(const std::vector<std::string>& files) {
  const std::string& path = files[0];
  if (absl::EndsWithIgnoreCase(spool::BaseName(path), ".onnx")) {
    const absl::StatusOr<std::string> listing = spool::internal::onnx::ListModel(path);
    return listing.ok() ? Print(*listing) : listing.status();
  }
  const absl::StatusOr<spool::TensorFile> file = spool::TensorFile::Open(path);
  if (!file.ok()) return file.status();
  std::string lines;
  for (const auto& [name, spec] : file->Specs()) {
    const absl::StatusOr<spool::Tensor> first = file->ReadFirst(name, kShownValues);
    if (!first.ok()) return first.status();
    const spool::Tensor numbers = IsComplex(spec.dtype) ? spool::ViewAsReal(*first) : *first;
    const std::string values = numbers.dtype() == spool::DType::kF64 ? Joined<double>(numbers)
                               : IsFloating(numbers.dtype())         ? Joined<float>(numbers)
                                                                     : Joined<int64_t>(numbers);
    lines += spool::internal::Printable(name) + '\t' + ToString(spec) + '\t' + values + '\n';
  }
  if (absl::Status printed = Print(lines); !printed.ok()) return printed;
  std::vector<std::string> errors;
  for (const auto& [name, why] : file->unreadable()) errors.emplace_back(file->Read(name).status().message());
  return errors.empty() ? absl::OkStatus() : absl::UnimplementedError(absl::StrJoin(errors, "\n"));
}

}  // namespace

int main(int argc, char** argv) { return RunTool({"spool-inspect", kUsage, 1, Inspect}, argc, argv); }
