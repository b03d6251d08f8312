// The check of a solver's result, whose error says how far each example got.
#include <spool/backends/cpu/kernel.h>
#include <spool/ops/attributes.h>
#include <spool/ops/elementwise/checks.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace spool::internal {
namespace {

// "3", or "(1, 3)" for an example of nested Vmaps.
std::string ExampleName(const Shape& shape, int64_t position) {
  std::string name;
  for (int axis = shape.size() - 1; axis >= 0; position /= shape[axis--])
    name = absl::StrCat(axis > 0 ? ", " : "", position % shape[axis], name);
  return shape.size() > 1 ? absl::StrCat("(", name, ")") : name;
}

absl::Status CheckConvergedKernel(const CpuKernelCall& call) {
  constexpr int kMostListed = 8;
  const Shape& shape = call.input(0).spec().shape;
  const absl::Span<const bool> converged(call.in<bool>(0), shape.Product());
  std::ranges::copy(converged, call.out<bool>());
  const int64_t first = std::ranges::find(converged, false) - converged.begin();
  if (first == std::ssize(converged)) return absl::OkStatus();

  const std::string message = absl::StrReplaceAll(
      call.attr(attr::kMessage),
      {{"{count}", absl::StrCat(call.in<int64_t>(1)[first])}, {"{figure}", absl::StrCat(call.in<double>(2)[first])}});
  if (shape.empty()) return absl::FailedPreconditionError(message);
  std::string names;
  int64_t failed = 0;
  for (int64_t i = first; i < std::ssize(converged); ++i) {
    if (!converged[i] && ++failed <= kMostListed) absl::StrAppend(&names, i > first ? ", " : "", ExampleName(shape, i));
  }
  return absl::FailedPreconditionError(absl::StrCat(failed, " of ", converged.size(), " examples failed: ", names,
                                                    failed > kMostListed ? " and more" : "", ". The first ", message));
}

}  // namespace

constinit const CpuKernel kConvergedKernel{.run = CheckConvergedKernel};

}  // namespace spool::internal
