// Runs an elementwise op as a fused loop of its own, which converts f16 and bf16 a tile at a time.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/backends/cpu/loops/fused_loop.h>
#include <spool/ops/attributes.h>

namespace spool::internal {
namespace {

// Dense operands of one size that are too small for threads need no plan.
bool TryAligned(const CpuKernelCall& call) {
  const StridedHandle& y = call.output();
  const ElementwiseLoop loop = call.device().simd().Elementwise(call.def(), call.inputs().back()->dtype());
  if (loop == nullptr || !y.dense() || y.size() > 8 * kTile) return false;
  const void* operands[3];
  for (int i = 0; i < call.num_inputs(); ++i) {
    if (!call.input(i).dense() || call.input(i).size() != y.size()) return false;
    operands[i] = call.input(i).data();
  }
  loop(y.size(), y.data(), operands);
  return true;
}

}  // namespace

ElementwiseLoop ActivationOf(const CpuKernelCall& call) {
  const std::string& name = call.attr(attr::kActivation);
  const OpDef* op = name.empty() ? nullptr : ops::Find(name);
  return op != nullptr ? call.device().simd().Elementwise(*op, Widened(call.output().dtype())) : nullptr;
}

absl::Status ElementwiseKernel(const CpuKernelCall& call) {
  const int count = call.num_inputs();
  const DType dtype = call.output().dtype();
  if (TryAligned(call)) return absl::OkStatus();
  FusedLoop loop{.shape = call.output().shape(), .num_inputs = count, .outputs = {dtype}, .num_slots = count + 1};
  const auto add_cast = [&](DType from, int32_t operand, DType to, int32_t result) {
    loop.code.push_back({.op = &ops::kCast,
                         .variant = FusedLoop::Variant::kCast,
                         .dtype = from,
                         .result_dtype = to,
                         .result = result,
                         .operands = {operand}});
    return result;
  };
  const DType computed = Widened(call.input(count - 1).dtype());
  loop.element_bytes = SizeOf(computed);
  FusedLoop::Instruction map{.op = &call.def(), .dtype = computed, .result_dtype = Widened(dtype), .result = count};
  const StridedHandle* inputs[3];
  Tensor numbers[3];
  for (int i = 0; i < count; ++i) {
    inputs[i] = &call.input(i);
    map.operands[i] = i;
    if (!IsHalf(inputs[i]->dtype())) continue;
    if (const auto* immediate = dyn_cast<ImmediateHandle>(inputs[i])) {
      numbers[i] = Immediate(immediate->number(), computed);
      inputs[i] = &ArrayOf(numbers[i]);
    } else {
      map.operands[i] = add_cast(inputs[i]->dtype(), i, computed, loop.num_slots++);
    }
  }
  if (IsHalf(dtype)) map.result = loop.num_slots++;
  loop.code.push_back(map);
  if (IsHalf(dtype)) add_cast(computed, map.result, dtype, count);
  RunFusedLoop(loop,
               CpuKernelCall(call.device(), call.def(), {}, {inputs, static_cast<size_t>(count)}, {&call.output()}));
  return absl::OkStatus();
}

}  // namespace spool::internal
