// spool-inspect FILE: prints each tensor's name, its dtype and shape, and its first values, with tabs between.
#include <spool/base/quoting.h>
#include <spool/io/tensor_file.h>
#include <spool/ops/complex.h>
#include <spool/plugin/plugin.h>
#ifdef SPOOL_HAS_REMOTE
#include <spool/plugin/remote.h>
#endif

#include <absl/strings/str_join.h>

#include <charconv>
#include <iostream>

namespace {

constexpr int64_t kShownValues = 6;
constexpr std::string_view kUsage =
    "Usage: spool-inspect [--plugin=LIBRARY]... FILE\n"
    "Lists the tensors of a safetensors, npy or npz file, or of an index of shards. FILE may be a URL.\n";
constexpr std::string_view kPluginFlag = "--plugin=";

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

absl::Status Inspect(const std::vector<std::string>& plugins, const std::string& path) {
  for (const std::string& plugin : plugins) {
    if (const auto loaded = spool::LoadPlugin(plugin); !loaded.ok()) return loaded.status();
  }
#ifdef SPOOL_HAS_REMOTE
  // A plugin may have taken its schemes.
  spool::EnableRemoteFiles().IgnoreError();
#endif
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
  if (!(std::cout << lines << std::flush)) return absl::DataLossError("cannot write the output");
  std::vector<std::string> errors;
  for (const auto& [name, why] : file->unreadable()) errors.emplace_back(file->Read(name).status().message());
  return errors.empty() ? absl::OkStatus() : absl::UnimplementedError(absl::StrJoin(errors, "\n"));
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> plugins;
  std::vector<std::string> files;
  for (const std::string_view argument : absl::MakeSpan(argv + 1, argc - 1)) {
    if (argument == "--help" || argument == "-h") return std::cout << kUsage, 0;
    const bool is_plugin = argument.starts_with(kPluginFlag);
    (is_plugin ? plugins : files).emplace_back(argument.substr(is_plugin ? kPluginFlag.size() : 0));
  }
  if (files.size() != 1) return std::cerr << kUsage, 2;
  const absl::Status status = Inspect(plugins, files[0]);
  if (!status.ok()) std::cerr << "spool-inspect: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
