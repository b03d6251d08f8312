#include <spool/backends/cuda/program/source.h>
#include <spool/ops/op_list.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace spool::internal::cuda {
namespace {

const char* TypeName(DType dtype) {
#define SPOOL_NAME(Name, Type, ...) #Type,
  static constexpr const char* kNames[] = {SPOOL_REAL_DTYPES(SPOOL_NAME)};
#undef SPOOL_NAME
  return kNames[static_cast<int>(dtype)];
}

// Statements that read the packs from `first`.
std::string PacksOf(const KernelDescription& kernel, const Specialisation& specialisation) {
  constexpr const char* kReaders[] = {"ReadScalar", "ReadDense", "ReadStrided"};
  std::string source;
  for (int i = 0; i < std::ssize(specialisation.packed); ++i) {
    absl::StrAppend(&source, "    const auto in", i, " = ", kReaders[static_cast<int>(specialisation.packed[i])], "<",
                    TypeName(kernel.dtypes[i]), ">(p.views[", i, "], first, valid);\n");
  }
  return source;
}

// Statements that compute each value, in lane i of the packs or else at `position`.
std::string ValuesOf(const KernelDescription& kernel, bool packed, const char* position) {
  std::string source;
  for (int value = 0; value < std::ssize(kernel.dtypes); ++value) {
    const char* type = TypeName(kernel.dtypes[value]);
    absl::StrAppend(&source, "      const ", type, " v", value, " = ");
    if (value >= kernel.num_inputs) {
      const auto& [op, operands] = kernel.steps[value - kernel.num_inputs];
      absl::StrAppend(&source, "Link<", type, ", ", op->name, "Functor>(v", absl::StrJoin(operands, ", v"), ");\n");
    } else if (packed) {
      absl::StrAppend(&source, "in", value, ".at[i];\n");
    } else {
      absl::StrAppend(&source, "ReadOne<", type, ">(p.views[", value, "], ", position, ");\n");
    }
  }
  return source;
}

std::string FoldOf(const KernelDescription& kernel, const Specialisation& specialisation, const char* index) {
  const bool packed = !specialisation.packed.empty();
  const bool sums = kernel.reduction->op == &ops::kSum || kernel.reduction->op == &ops::kMean;
  const char* type = TypeName(kernel.dtypes.back());
  return absl::StrCat("(const FoldedChainParams<", kernel.num_inputs, "> __grid_constant__ p) {\n  FoldChain<",
                      sums ? "Total, " : "Extreme, ", type, ">(p.fold, [&](", index, " first, int valid) {\n",
                      PacksOf(kernel, specialisation), "    Pack<", type, "> terms = {};\n#pragma unroll",
                      packed ? "" : " 1", "\n    for (int i = 0; i < kPack; ++i) {\n",
                      ValuesOf(kernel, packed, "first + Least(i, valid - 1)"), "      terms.Shift(v", kernel.outputs[0],
                      ");\n    }\n    return terms;\n  });\n}\n");
}

}  // namespace

std::string SourceOf(const KernelDescription& kernel, const Specialisation& specialisation) {
  const char* index = specialisation.small ? "int" : "int64_t";
  if (kernel.reduction.has_value()) return FoldOf(kernel, specialisation, index);
  const bool packed = !specialisation.packed.empty();
  std::string before;
  std::string stores;
  std::string after;
  for (size_t i = 0; i < kernel.outputs.size(); ++i) {
    const int value = kernel.outputs[i];
    const char* type = TypeName(kernel.dtypes[value]);
    const std::string view = absl::StrCat("p.views[", kernel.num_inputs + i, "]");
    if (packed) {
      absl::StrAppend(&before, "    Pack<", type, "> out", i, ";\n");
      absl::StrAppend(&stores, "      out", i, ".at[i] = v", value, ";\n");
      absl::StrAppend(&after, "    WriteDense(", view, ", first, valid, out", i, ");\n");
    } else {
      absl::StrAppend(&stores, "      static_cast<", type, "*>(", view, ".data)[first] = v", value, ";\n");
    }
  }
  const char* width = packed ? "kPack" : "1";
  return absl::StrCat("(const ChainParams<", kernel.num_inputs + kernel.outputs.size(),
                      "> __grid_constant__ p) {\n  ForEachPack<", index, ", ", width, ">(p.count, [&](", index,
                      " first, int valid) {\n", PacksOf(kernel, specialisation), before,
                      "#pragma unroll\n    for (int i = 0; i < ", width, "; ++i) {\n",
                      ValuesOf(kernel, packed, "first"), stores, "    }\n", after, "  });\n}\n");
}

}  // namespace spool::internal::cuda
