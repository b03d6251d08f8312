// The targets for files.
#include "tests/fuzz/targets.h"

#include <spool/graph/files/file_format.h>
#include <spool/io/file_systems/file.h>

#include <zlib.h>

#include <cstdlib>
#include <iostream>

namespace spool {
namespace {

using internal::LittleEndian;
using Seeds = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

const std::string kPath = "mem://fuzz";

void Require(bool holds, std::string_view what) {
  if (!holds) std::cerr << "fuzz: " << what << '\n', std::abort();
}

std::string Written(const absl::Status& saved, const std::string& path = kPath) {
  Require(saved.ok(), saved.ToString());
  return ReadFile(path).value();
}

TensorMap SampleTensors() {
  TensorMap tensors = {{"scalar", Scalar(2.5)}, {"empty", Zeros({0, 3})}};
  for (int i = 0; i < kNumDTypes; ++i) {
    const auto dtype = static_cast<DType>(i);
    tensors[std::string(ToString(dtype))] = Cast(Reshape(Arange(6), {2, 3}), dtype);
  }
  return tensors;
}

void FuzzTensorFile(std::string_view input) {
  Require(WriteFile(kPath, input).ok(), "cannot write");
  const absl::StatusOr<TensorFile> file = TensorFile::Open(kPath);
  if (!Accepted(file.status())) return;
  for (const auto& [name, spec] : file->Specs()) {
    Accepted(file->ReadFirst(name, 2).status());
    const absl::StatusOr<Tensor> tensor = file->Read(name);
    if (!Accepted(tensor.status())) continue;
    Require(tensor->spec() == spec, "the tensor is not as the header says");
    Require(SaveNpy(*tensor, "mem://again").ok() && LoadTensor("mem://again")->shape() == spec.shape, "no round trip");
  }
}

Seeds SafetensorsSeeds() {
  const std::string index = "mem://m.safetensors.index.json";
  return {Written(SaveSafetensors(SampleTensors(), kPath)), Written(SaveSafetensors({{"a", Ones(1)}}, kPath)),
          Written(SaveSafetensors(SampleTensors(), index, {.shard_bytes = 80}), index)};
}

Seeds NpySeeds() {
  Seeds seeds;
  for (const auto& [name, tensor] : SampleTensors()) seeds.push_back(Written(SaveNpy(tensor, kPath)));
  return seeds;
}

Seeds NpzSeeds() {
  Seeds seeds;
  for (const TensorMap& tensors : {TensorMap(), TensorMap{{"a", Ones(2)}}, SampleTensors()}) {
    for (const bool compress : {false, true}) seeds.push_back(Written(SaveNpz(tensors, kPath, {compress})));
  }
  return seeds;
}

void FuzzIdx(std::string_view input) {
  Require(WriteFile(kPath, input).ok(), "cannot write");
  Accepted(LoadIdx(kPath).status());
}

Seeds IdxSeeds() {
  Seeds seeds;
  for (const auto& [code, bytes] : {std::pair('\x08', 1), {'\x09', 1}, {'\x0B', 2}, {'\x0C', 4}, {'\x0E', 8}}) {
    const std::string plain = std::string{0, 0, code, 2, 0, 0, 0, 2, 0, 0, 0, 3} + std::string(6 * bytes, '\x81');
    // A gzip stream of one stored block.
    seeds.push_back(std::string("\x1F\x8B\x08\0\0\0\0\0\0\3\1", 11) + LittleEndian(plain.size(), 2) +
                    LittleEndian(~plain.size(), 2) + plain + LittleEndian(internal::graph_file::Checksum(plain), 4) +
                    LittleEndian(plain.size(), 4));
    seeds.push_back(plain);
  }
  return seeds;
}

// A graph is a program, and may take any time. These do not.
bool IsQuick(const Graph& graph) {
  for (const GraphValue& value : graph.values) {
    double size = 1;
    for (const int64_t dim : value.spec.shape) size *= static_cast<double>(std::max<int64_t>(dim, 1));
    if (size > 2000) return false;
  }
  for (const GraphNode& node : graph.nodes) {
    for (const Attribute& attribute : node.attrs) {
      const auto* held = internal::TracedFunctionIn(attribute.value);
      if (held != nullptr && (std::string_view(node.op->name) == "While" || !IsQuick(held->graph()))) return false;
    }
  }
  return true;
}

// The input is the body, since the fuzzer would never get past the checksum.
void FuzzGraph(std::string_view body) {
  namespace format = internal::graph_file;
  const std::string file = std::string(format::kMagic) + LittleEndian(format::kVersion, 4) +
                           LittleEndian(body.size(), 8) + std::string(body) + LittleEndian(format::Checksum(body), 4);
  Require(WriteFile(kPath, file).ok(), "cannot write");
  const absl::StatusOr<Graph> graph = LoadGraph(kPath);
  if (!Accepted(graph.status())) return;
  std::string text = ToString(*graph) + ToDot(*graph);
  std::erase(text, '\n');
  RequirePrintable(text);
  Require(SaveGraph(*graph, kPath).ok() && LoadGraph(kPath).ok(), "no round trip");
  if (!IsQuick(*graph)) return;
  Tensors inputs;
  for (const ValueId id : graph->inputs)
    inputs.push_back(Ones(graph->values[id].spec.shape, graph->values[id].spec.dtype));
  Tensors outputs(graph->outputs.size());
  MakeFunction("fuzzed", *graph).value()->Call(inputs, absl::MakeSpan(outputs));
  for (const Tensor& output : outputs) output.status().IgnoreError();
}

Seeds GraphSeeds() {
  Generator rng(0);
  const nn::Lstm lstm(2, 1, rng);
  const Variable weight(Ones({2, 2}));
  nn::Adam adam({weight});
  const auto image = [](const Tensor& x) { return Reshape(x, {1, 1, 2, 2}); };
  const auto step = [](const Tensor& carry, const Tensor& row) { return std::pair(carry * row, carry); };
  const std::function<Tensor(const Tensor&)> functions[] = {
      [&](const Tensor& x) { return Tanh(Linear(x, weight, Ones(2))) * 2 + Exp(x); },
      [&](const Tensor& x) { return Relu(Conv(image(x), image(x), Ones(1), {.padding = 1})); },
      [&](const Tensor& x) { return MaxPool(image(x), {{2}}) + AvgPool(image(x), {{2}}); },
      [&](const Tensor& x) { return Attention(image(x), image(x), image(x), {.causal = true}); },
      [&](const Tensor& x) { return CrossEntropy(LayerNorm(x), ArgMax(x, 1)) + Softmax(x); },
      [&](const Tensor& x) { return lstm(Unsqueeze(x, 0)).output; },
      [&](const Tensor& x) { return Concat(Unstack(Slice(Sort(x), 1, 0, 2, 2))) + Max(CumProd(x, 0), 1); },
      [&](const Tensor& x) { return Solve(Cholesky(x + Eye(2)), Qr(x).r) * Det(x) + Svd(x).s + Eigh(x).values; },
      [&](const Tensor& x) { return Dropout(x, 0.5, rng) + RandomInteger(2, 0, 3, rng) + Arange(2); },
      [&](const Tensor& x) { return Scan(step, Ones(2), Cond(Sum(x) > 0, Sin, Checkpoint(Cos), x)).second; }};
  const Tensor x = Ones({2, 2});
  Seeds seeds;
  const auto add = [&](Graph graph) {
    for (int optimized = 0; optimized < 2; ++optimized) {
      const std::string file = Written(SaveGraph(graph, kPath));
      seeds.push_back(file.substr(internal::graph_file::kHeaderBytes));
      seeds.back().resize(seeds.back().size() - internal::graph_file::kTrailerBytes);
      Require(Optimize(graph).ok(), "cannot optimise");
    }
  };
  for (const auto& f : functions) {
    add(TraceGraph(f, x).value());
    add(TraceGraph(Grad([&](const Tensor& y) { return Sum(Square(f(y))); }), x).value());
  }
  add(TraceGraph([&](const Tensor& y) { return adam.Minimize([&] { return Sum(y * weight); }); }, x).value());
  add(TraceGraph([](const Tensor& y) { return While([](const Tensor& z) { return Sum(z) < 9; }, Exp, y); }, x).value());
  return seeds;
}

// A model is a program, so one with a loop is only loaded.
void FuzzOnnx(std::string_view input) {
  Require(WriteFile(kPath, input).ok(), "cannot write");
  const absl::StatusOr<OnnxModel> model = LoadOnnx(kPath);
  if (!Accepted(model.status()) || input.find("Loop") != std::string_view::npos) return;
  TensorMap inputs;
  for (const OnnxPort& port : model->inputs()) {
    Shape shape = port.shape.value_or(Shape());
    for (int64_t& size : shape) size = size < 0 ? 2 : std::min<int64_t>(size, 8);
    inputs[port.name] = Ones(shape, port.dtype.value_or(DType::kF32));
  }
  for (const auto& [name, output] : (*model)(inputs)) Accepted(output.status());
}

Seeds OnnxSeeds() {
  Seeds seeds;
  for (const std::string name : {"control", "mobile", "operators", "recurrent", "transformer", "unet"})
    seeds.push_back(ReadFile(SPOOL_SOURCE_DIR "/tests/pytorch/onnx/" + name + ".onnx").value());
  return seeds;
}

constexpr FuzzTarget kTargets[] = {{"safetensors", FuzzTensorFile, SafetensorsSeeds},
                                   {"npy", FuzzTensorFile, NpySeeds},
                                   {"npz", FuzzTensorFile, NpzSeeds},
                                   {"idx", FuzzIdx, IdxSeeds},
                                   {"graph", FuzzGraph, GraphSeeds},
                                   {"onnx", FuzzOnnx, OnnxSeeds},
                                   {"commands", FuzzCommands, CommandSeeds},
                                   {"einsum", FuzzEinsum, EinsumSeeds},
                                   {"ops", FuzzOpArguments, OpArgumentSeeds}};

}  // namespace

absl::Span<const FuzzTarget> FuzzTargets() {
  DefaultCpu().SetMemoryLimit(kFuzzMemoryLimit);
  return kTargets;
}

void RequirePrintable(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    Require(byte >= 0x20 && byte != 0x7F && !(i > 0 && text[i - 1] == '\xC2' && byte < 0xA0), text);
  }
}

bool Accepted(const absl::Status& status) {
  RequirePrintable(std::string(status.message()));
  return status.ok();
}

}  // namespace spool
