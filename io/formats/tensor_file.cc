#include <spool/base/message.h>
#include <spool/io/formats/formats.h>
#include <spool/io/path.h>
#include <spool/io/tensor_file.h>

#include <algorithm>

namespace spool {
namespace internal {
namespace {

// The first 8 bytes of safetensors are a size, which no text can be taken for.
bool StartsWithSize(std::string_view start) {
  return start.size() > 8 && start[7] == 0 && start[6] == 0 && start[5] == 0;
}

std::string_view WithoutLeadingSpace(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

}  // namespace

absl::Status PickleError() {
  return absl::UnimplementedError(
      "this is a pickle, as torch.save writes, and only Python can read one. There, call "
      "safetensors.torch.save_file(torch.load(path), \"model.safetensors\")");
}

absl::StatusOr<std::string> CheckedStartOf(const InputFile& file) {
  absl::StatusOr<std::string> start = file.Read(0, std::min<int64_t>(file.size(), 64));
  SPOOL_RETURN_IF_ERROR(start.status());
  if (start->empty()) return absl::DataLossError("the file is cut off: it is empty; download or copy it again");
  if (StartsWithSize(*start) && (*start)[8] == '{') return start;
  if (start->size() > 1 && (*start)[0] == '\x80' && (*start)[1] >= 2 && (*start)[1] <= 5) return PickleError();
  if (WithoutLeadingSpace(*start).starts_with("version https://git-lfs")) {
    return Invalid("this is a Git LFS pointer, and not the file that it stands for; run `git lfs pull`");
  }
  if (WithoutLeadingSpace(*start).starts_with("<"))
    return Invalid("this is a web page; download the file itself, by its direct link");
  if (start->starts_with("GGUF")) {
    return absl::UnimplementedError("this is a GGUF file, as llama.cpp uses; download the model's safetensors instead");
  }
  if (start->starts_with("\x1F\x8B")) return Invalid("the file is gzipped; unpack it first");
  return start;
}

absl::StatusOr<Catalogue> ReadCatalogue(const std::string& path) try {
  const absl::StatusOr<SharedFile> file = InputFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  const absl::StatusOr<std::string> read = CheckedStartOf(**file);
  SPOOL_RETURN_IF_ERROR(read.status());
  const std::string& start = *read;
  if (start.starts_with("\x93NUMPY")) {
    absl::StatusOr<StoredTensor> only = ReadNpy(*file);
    SPOOL_RETURN_IF_ERROR(only.status());
    const std::string name = BaseName(path);
    return Catalogue{{{name.substr(0, name.rfind('.')), *std::move(only)}}};
  }
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return ReadNpz(*file);
  if (StartsWithSize(start)) return ReadSafetensors(*file);
  if (WithoutLeadingSpace(start).starts_with("{")) return ReadShardIndex(**file, path);
  if (start.size() <= 8) return CutOff((*file)->size(), 10);
  return Invalid("this is not a safetensors, npy or npz file: it starts with ", Quoted(start.substr(0, 16)));
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory for the header");
}

}  // namespace internal

using internal::ReportAbout;

TensorFile::TensorFile(std::string path, internal::Catalogue catalogue)
    : path_(std::move(path)), catalogue_(std::make_shared<const internal::Catalogue>(std::move(catalogue))) {}

absl::StatusOr<TensorFile> TensorFile::Open(const std::string& path) {
  absl::StatusOr<internal::Catalogue> catalogue = internal::ReadCatalogue(path);
  SPOOL_RETURN_IF_ERROR(ReportAbout("Load", path, catalogue.status()));
  return TensorFile(path, *std::move(catalogue));
}

std::map<std::string, TensorSpec> TensorFile::Specs() const {
  std::map<std::string, TensorSpec> specs;
  for (const auto& [name, stored] : catalogue_->tensors) specs.emplace(name, stored.spec());
  return specs;
}

const Metadata& TensorFile::metadata() const { return catalogue_->metadata; }

const std::map<std::string, absl::Status>& TensorFile::unreadable() const { return catalogue_->unreadable; }

absl::StatusOr<Tensor> TensorFile::ReadSome(const std::string& name, const int64_t* count) const {
  absl::StatusOr<Tensor> tensor =
      unreadable().contains(name) ? unreadable().at(name) : absl::NotFoundError("there is no such tensor");
  if (const auto found = catalogue_->tensors.find(name); found != catalogue_->tensors.end()) {
    tensor = count != nullptr ? found->second.LoadFirst(*count) : found->second.Load();
  }
  if (tensor.ok()) return tensor;
  return ReportAbout("Load", path_, internal::Prefixed(internal::Quoted(name), tensor.status()));
}

absl::StatusOr<Tensor> TensorFile::Read(const std::string& name) const { return ReadSome(name, nullptr); }

absl::StatusOr<Tensor> TensorFile::ReadFirst(const std::string& name, int64_t count) const {
  return ReadSome(name, &count);
}

std::shared_ptr<const void> TensorFile::Map(const std::string& name) const {
  const internal::StoredTensor& stored = catalogue_->tensors.at(name);
  const DType dtype = stored.type->dtype;
  // A byte of a bool may be neither 0 nor 1.
  const bool is_plain = stored.type == &internal::StoredTypeOf(dtype) && dtype != DType::kBool;
  return stored.map && is_plain ? stored.map() : nullptr;
}

absl::StatusOr<TensorMap> LoadTensors(const std::string& path) {
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  if (!file->unreadable().empty()) {
    const auto& [name, why] = *file->unreadable().begin();
    const char* hint = file->Specs().empty() ? "" : ". TensorFile reads the file's other arrays";
    return ReportAbout("Load", path, {why.code(), internal::Text(internal::Quoted(name), ": ", why.message(), hint)});
  }
  TensorMap tensors;
  for (const auto& [name, spec] : file->Specs()) {
    absl::StatusOr<Tensor> tensor = file->Read(name);
    SPOOL_RETURN_IF_ERROR(tensor.status());
    tensors.emplace(name, *std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<Tensor> LoadTensor(const std::string& path) {
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  const std::map<std::string, TensorSpec> specs = file->Specs();
  if (!file->unreadable().empty()) return LoadTensors(path).status();
  if (specs.size() == 1) return file->Read(specs.begin()->first);
  return ReportAbout("Load", path, internal::Invalid("it has ", specs.size(), " tensors; use LoadTensors"));
}

}  // namespace spool
