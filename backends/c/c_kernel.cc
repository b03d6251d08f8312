#include <spool/backends/c/c_kernel.h>

#include <absl/strings/str_join.h>

namespace spool::internal {

CKernel::CKernel(CDefinitions& definitions, absl::Span<const CArray> inputs, absl::Span<const CArray> outputs,
                 std::string spare)
    : definitions_(definitions),
      inputs_(inputs.begin(), inputs.end()),
      outputs_(outputs.begin(), outputs.end()),
      spare_(std::move(spare)) {
  for (size_t i = 0; i < inputs_.size(); ++i) arguments_.push_back(std::exchange(inputs_[i].pointer, Text("a", i)));
  for (size_t i = 0; i < outputs_.size(); ++i) arguments_.push_back(std::exchange(outputs_[i].pointer, Text("r", i)));
}

CKernel::CKernel(CKernel& caller, absl::Span<const CArray> inputs, absl::Span<const CArray> outputs)
    : CKernel(caller.definitions_, inputs, outputs, "spare") {
  caller_ = &caller;
}

std::string CKernel::Scratch(DType dtype, int64_t count) {
  for (CKernel* kernel = this; kernel != nullptr; kernel = kernel->caller_)
    kernel->scratch_bytes_ = std::max(kernel->scratch_bytes_, count * SizeOf(dtype));
  return Text("((", CTypeOf(dtype), "*)spare)");
}

void CKernel::Fail(CResult result) {
  can_fail_ = true;
  Line("return ", int{result}, ";");
}

void CKernel::FailIf(const std::string& condition) {
  can_fail_ = true;
  Line("if (", condition, ") return ", int{kCBadData}, ";");
}

void CKernel::Finish(std::string_view stem, CCode& caller, bool may_overlap, bool is_long) {
  CloseTo(0);
  if (can_fail_) Line("return 0;");
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const bool is_input = i < inputs_.size();
    const CArray& array = is_input ? inputs_[i] : outputs_[i - inputs_.size()];
    if (!Uses(array.pointer)) continue;
    parameters.push_back(Text(is_input ? "const " : "", CTypeOf(array.spec.dtype),
                              is_input || may_overlap ? "* " : "* restrict ", array.pointer));
    arguments.push_back(arguments_[i]);
  }
  if (Uses("spare")) {
    parameters.emplace_back("void* restrict spare");
    arguments.push_back(spare_);
  }
  const std::string name = definitions_.Define(
      stem,
      Text(is_long ? "#ifdef __GNUC__\n__attribute__((noinline))\n#endif\n" : "",
           can_fail_ ? "static int" : "static void"),
      Text("(", parameters.empty() ? "void" : absl::StrJoin(parameters, ", "), ") {\n", text(), "}"));
  const std::string call = Text(name, "(", absl::StrJoin(arguments, ", "), ")");
  caller.Line(can_fail_ ? Text("if ((status = ", call, ") != 0) return status") : call, ";");
}

}  // namespace spool::internal
