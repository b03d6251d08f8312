#include <spool/backends/cuda/program/source.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace spool::internal::cuda {
namespace {

const char* TypeName(DType dtype) {
#define SPOOL_NAME(Name, Type, ...) #Type,
  static constexpr const char* kNames[] = {SPOOL_DTYPES(SPOOL_NAME)};
#undef SPOOL_NAME
  return kNames[static_cast<int>(dtype)];
}

// Statements that compute each value at position i.
std::string ValuesOf(const KernelDescription& kernel) {
  std::string source;
  for (int value = 0; value < std::ssize(kernel.dtypes); ++value) {
    const char* type = TypeName(kernel.dtypes[value]);
    absl::StrAppend(&source, "    const ", type, " v", value, " = ");
    if (value < kernel.num_inputs) {
      absl::StrAppend(&source, "Read<", type, ">(p.inputs[", value, "], i);\n");
    } else {
      const auto& [op, operands] = kernel.steps[value - kernel.num_inputs];
      absl::StrAppend(&source, "Link<", type, ", ", op->name, "Functor>(v", absl::StrJoin(operands, ", v"), ");\n");
    }
  }
  return source;
}

}  // namespace

std::string SourceOf(const KernelDescription& kernel) {
  if (kernel.reduction.has_value()) {
    return absl::StrCat("(const FoldedChainParams<", kernel.num_inputs, "> __grid_constant__ p) {\n  FoldChain<",
                        TypeName(kernel.dtypes.back()), ">(p.fold, [&](int64_t i) {\n", ValuesOf(kernel),
                        "    return v", kernel.outputs[0], ";\n  });\n}\n");
  }
  std::string source =
      absl::StrCat("(const ChainParams<", kernel.num_inputs, ", ", kernel.outputs.size(),
                   "> __grid_constant__ p) {\n  SPOOL_FOR_EACH_THREAD(i, p.count) {\n", ValuesOf(kernel));
  for (size_t i = 0; i < kernel.outputs.size(); ++i) {
    const int value = kernel.outputs[i];
    absl::StrAppend(&source, "    static_cast<", TypeName(kernel.dtypes[value]), "*>(p.outputs[", i, "])[i] = v", value,
                    ";\n");
  }
  return source + "  }\n}\n";
}

}  // namespace spool::internal::cuda
