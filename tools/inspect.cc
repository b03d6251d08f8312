// spool-inspect FILE: prints each tensor's name, its dtype and shape, and its first values, with tabs between.
#include <spool/io/file.h>
#include <spool/io/tensor_file.h>

#include <charconv>
#include <iostream>

namespace {

constexpr int64_t kShownValues = 6;
constexpr std::string_view kUsage =
    "Usage: spool-inspect FILE\nLists the tensors of a safetensors, npy or npz file, or of an index of shards.\n";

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

absl::Status Inspect(const std::string& path) {
  const absl::StatusOr<spool::TensorFile> file = spool::TensorFile::Open(path);
  if (!file.ok()) return file.status();
  std::string lines;
  for (const auto& [name, spec] : file->Specs()) {
    const absl::StatusOr<spool::Tensor> first = file->ReadFirst(name, kShownValues);
    if (!first.ok()) return first.status();
    const std::string values = spec.dtype == spool::DType::kF64 ? Joined<double>(*first)
                               : IsFloating(spec.dtype)         ? Joined<float>(*first)
                                                                : Joined<int64_t>(*first);
    lines += spool::internal::Printable(name) + '\t' + ToString(spec) + '\t' + values + '\n';
  }
  return std::cout << lines << std::flush ? absl::OkStatus() : absl::DataLossError("cannot write the output");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string argument = argc == 2 ? argv[1] : "";
  if (argc != 2 || argument == "--help" || argument == "-h") {
    (argc == 2 ? std::cout : std::cerr) << kUsage;
    return argc == 2 ? 0 : 2;
  }
  const absl::Status status = Inspect(argument);
  if (!status.ok()) std::cerr << "spool-inspect: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
