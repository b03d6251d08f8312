#ifdef SPOOL_HAS_REMOTE
#include <spool/plugin/remote.h>
#endif

#include "tests/compatibility/check.h"

using namespace spool;  // NOLINT(google-build-using-namespace)

namespace compatibility {
namespace {

TensorMap SavedTensors() {
  TensorMap tensors = {{"scalar", Scalar(2.5)}, {"empty", Zeros({0, 3})}};
  using enum DType;
  for (const DType dtype : {kBool, kU8, kI32, kI64, kF16, kBF16, kF32, kF64}) {
    tensors[std::string(ToString(dtype))] = Cast(Reshape(Arange(6), {2, 3}), dtype);
  }
  return tensors;
}

// With its gradient, it has most kinds of primitive and of attribute.
Tensor SavedFunction(const Tensor& x) {
  const Tensor image = Reshape(x, {1, 1, 2, 2});
  const auto step = [](const Tensor& carry, const Tensor& row) { return std::pair(carry * row, carry); };
  Tensor total = Zeros({}, x.dtype());
  for (const Tensor& part :
       {Tanh(Linear(x, x, Select(x, 0, 0))) * 2 + Gelu(x), Relu(Conv(image, image, {.padding = 1})),
        MaxPool(image, {{2}}), AvgPool(image, {{2}}), Attention(image, image, image, {.causal = true}),
        CrossEntropy(LayerNorm(x), ArgMax(x, 1)), Softmax(x) * LogSoftmax(x),
        Concat(Unstack(Slice(Sort(x), 1, 0, 2, 2))), Max(CumProd(x, 0), 1), Mean(CumSum(x, 1)),
        Solve(Cholesky(x), Qr(x).r) * Det(x), Svd(x).s + Eigh(x).values, Take(x, Arange(2)), Where(x > 1, x, 0),
        Scan(step, Select(x, 0, 0), Cond(Sum(x) > 0, Sin, Checkpoint(Cos), x)).second}) {
    total += Sum(Sin(part));
  }
  return total;
}

Tensor SavedPoint() { return Constant<double>({2, 0.5, 0.25, 3}, {2, 2}); }

void SaveFiles(const std::string& folder) {
  const auto path = [&](const char* name) { return JoinPath(folder, name); };
  const SafetensorsOptions options = {.metadata = Metadata{{"kept", "yes"}}, .shard_bytes = 100};
  Check(SaveSafetensors(SavedTensors(), path("whole.safetensors"), options));
  Check(SaveSafetensors(SavedTensors(), path("parts.safetensors.index.json"), options));
  Check(SaveNpz(SavedTensors(), path("compressed.npz"), NpzOptions{.compress = true}));
  Check(SaveNpy(SavedPoint(), path("point.npy")));
  Graph graph = TraceGraph(ValueAndGrad(SavedFunction), SavedPoint()).value();
  Check(SaveGraph(graph, path("traced.graph")));
  Check(Optimize(graph));
  Check(SaveGraph(graph, path("fused.graph")));
}

}  // namespace

void OpenSavedFiles(const std::string& folder) {
  for (const char* name : {"whole.safetensors", "parts.safetensors.index.json", "compressed.npz"}) {
    const TensorMap loaded = LoadTensors(JoinPath(folder, name)).value();
    Check(loaded.size() == SavedTensors().size());
    for (const auto& [key, tensor] : SavedTensors()) Check(Close(loaded.at(key), tensor));
  }
  const TensorFile file = TensorFile::Open(JoinPath(folder, "whole.safetensors")).value();
  Check(file.metadata().at("kept") == "yes" && file.Specs().at("bf16").dtype == DType::kBF16 && file.Read("u8").ok() &&
        file.ReadFirst("u8", 1).ok());
  const Tensor x = LoadTensor(JoinPath(folder, "point.npy")).value();
  Check(Close(x, SavedPoint()));
  for (const char* name : {"traced.graph", "fused.graph"}) {
    Tensor results[2];
    MakeFunction(name, LoadGraph(JoinPath(folder, name)).value()).value()->Call({x}, results);
    Check(Close(results[0], SavedFunction(x)) && Close(results[1], Grad(SavedFunction)(x)));
  }
}

void UseFiles() {
  const std::shared_ptr<FileSystem> memory(std::shared_ptr<void>(), FindFileSystem("mem://").value());
  const BlockCacheOptions cache = {.block_bytes = 100,
                                   .capacity_bytes = 1000,
                                   .max_age = std::chrono::seconds(1),
                                   .clock = std::chrono::steady_clock::now};
  Check(RegisterFileSystem("cached", WithBlockCache(memory, cache)));
  const std::string folder = "cached://folder";
  FileSystem& files = *FindFileSystem(folder).value();
  Check(files.MakeDirectory(folder));
  SaveFiles(folder);
  OpenSavedFiles(folder);

  const std::string path = JoinPath(folder, "a");
  const std::unique_ptr<WritableFile> writer = files.Create(path).value();
  Check(writer->Append("ab").ok() && writer->Flush().ok() && writer->Sync().ok());
  const std::unique_ptr<RandomAccessFile> reader = files.Open(path).value();
  const FileInfo info = files.Stat(path).value();
  char byte = 0;
  Check(reader->Read(1, {&byte, 1}).ok() && byte == 'b' && reader->size() == info.size && !info.is_directory &&
        !info.version.empty());
  Check(files.Rename(path, JoinPath(folder, "b")).ok() && files.Delete(JoinPath(folder, "b")).ok() &&
        files.List(folder).ok());
  Check(WriteFile(path, std::string("\0\0\x08\0\7", 5)).ok() && ReadFile(path).ok() && LoadIdx(path).ok());
  const MetricsLog log = MetricsLog::Open(folder).value();
  Check(log.Add("loss", 1, 0.5).ok() && !log.path().empty());
#ifdef SPOOL_HAS_REMOTE
  const std::chrono::seconds second(1);
  const RemoteOptions remote = {.token = {},
                                .ca_file = "",
                                .gcs_endpoint = "",
                                .timeout = second,
                                .attempts = 1,
                                .first_wait = second,
                                .longest_wait = second,
                                .cache = cache};
  Check(MakeRemoteFileSystem(remote) != nullptr && EnableRemoteFiles(remote).ok());
#endif
}

}  // namespace compatibility
