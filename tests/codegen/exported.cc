#include "tests/codegen/exported.h"

#include <spool/base/platform/subprocess.h>
#include <spool/io/file_systems/file.h>

namespace spool {

using internal::Text;

Exported::Exported(std::vector<ExportedFunction> functions, const ExportOptions& options)
    : functions_(std::move(functions)) {
  static int count = 0;
  const std::string stem = TemporaryPath(Text("exported", count++));
  const absl::Status exported = ExportC(functions_, stem + ".c", options);
  EXPECT_TRUE(Succeeds(exported));
  if (!exported.ok()) return;

  const std::string header = internal::ReadWhole(stem + ".h").value();
  const bool has_state = header.find("model_state") != std::string::npos;
  std::string driver =
      Text("#include \"", stem, ".h\"\nconst long workspace_bytes = MODEL_WORKSPACE_BYTES;\n",
           has_state ? "static model_state state;\nvoid start(void) { state = model_initial_state; }\n" : "");
  for (const ExportedFunction& function : functions_) {
    const size_t prototype = header.find(Text("int model_", function.name, "("));
    driver += Text("int call_", function.name, "(void** p, void* w) { (void)p; return model_", function.name, "(");
    for (size_t i = 0; i < function.graph.inputs.size() + function.graph.outputs.size(); ++i)
      driver += Text("p[", i, "], ");
    driver += header.find("* state,", prototype) < header.find(';', prototype) ? "&state, w); }\n" : "w); }\n";
  }
  EXPECT_TRUE(Succeeds(internal::ReplaceFile(stem + "_driver.c", driver)));
  const internal::FinishedProgram compiler =
      internal::RunProgram({"sh", "-c", "${CC:-cc} \"$@\"", "cc", "-std=c99", "-Wall", "-Wextra", "-pedantic",
                            "-Werror", "-O1", "-shared", "-fPIC", stem + ".c", stem + "_driver.c", "-o", stem + ".so",
                            "-lm"})
          .value();
  EXPECT_TRUE(compiler.succeeded) << compiler.output;
  if (!compiler.succeeded) return;
  library_ = internal::DynamicLibrary::Open(stem + ".so").value();
  if (has_state) reinterpret_cast<void (*)()>(library_->Find("start"))();
}

std::vector<Tensor> Exported::Call(size_t function, const std::vector<Tensor>& inputs) {
  if (!library_.has_value()) return {};
  // Each array is followed by bytes that must stay as they are. Until it is written, it is NaN.
  constexpr int64_t kFence = 64;
  constexpr char kUnwritten = -1;
  const Graph& graph = functions_[function].graph;
  std::vector<std::vector<char>> arrays;
  const auto add = [&](int64_t bytes) { return arrays.emplace_back(bytes + kFence, kUnwritten).data(); };
  std::vector<void*> pointers;
  for (const Tensor& input : inputs)
    EXPECT_TRUE(input.handle()->CopyToHost(pointers.emplace_back(add(input.size() * SizeOf(input.dtype())))).ok());
  const internal::Specs specs = internal::SpecsOf(graph, graph.outputs);
  for (const TensorSpec& spec : specs) pointers.push_back(add(spec.shape.Product() * SizeOf(spec.dtype)));
  void* const workspace = add(*static_cast<const long*>(library_->Find("workspace_bytes")));

  const std::string name = "call_" + functions_[function].name;
  result_ = reinterpret_cast<int (*)(void**, void*)>(library_->Find(name.c_str()))(pointers.data(), workspace);
  for (const std::vector<char>& array : arrays)
    EXPECT_EQ(std::count(array.end() - kFence, array.end(), kUnwritten), kFence);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    const std::vector<char>& array = arrays[inputs.size() + i];
    if (result_ == 0) outputs.push_back(CurrentContext().CopyFromHost(specs[i], array.data()).value());
    EXPECT_TRUE(result_ == 0 || std::ranges::count(array, kUnwritten) == std::ssize(array));
  }
  return outputs;
}

}  // namespace spool
