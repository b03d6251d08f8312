#include <spool/backends/cpu/registers/register_program.h>
#include <spool/base/platform/intrinsics.h>

#include <algorithm>
#include <cmath>

namespace spool::internal {
namespace {

double Select(bool condition, double a, double b) { return condition ? a : b; }

RegisterOp RegisterOpOf(ScalarOp op) {
  switch (op) {
    case ops::kAddId: return RegisterOp::kAdd;
    case ops::kSubId: return RegisterOp::kSub;
    case ops::kMulId: return RegisterOp::kMul;
    case ops::kDivId: return RegisterOp::kDiv;
    case ops::kNegId: return RegisterOp::kNeg;
    case ops::kLessId: return RegisterOp::kLess;
    case ops::kWhereId: return RegisterOp::kWhere;
    default: return RegisterOp::kCall;
  }
}

constexpr ScalarId kLongestRun = 256;

bool IsInexact(ScalarOp op, DType dtype) {
  using enum ops::PrimitiveId;
  return RegisterOpOf(op) == RegisterOp::kCall && IsFloating(dtype) && !IsPredicate(op) && op != kCastId &&
         op != kAbsId && op != kSignId && op != kReluId && op != kMaximumId && op != kMinimumId &&
         op != kChainProductId && op != kSqrtId;
}

// Runs instructions that do not depend on each other with one call of the device's loop.
template <class T>
void RunLoop(const SimdKernels& simd, ScalarOp op, absl::Span<const ScalarInstruction> instructions,
             double* registers) {
  T operands[3][kLongestRun];
  for (int i = 0; i < ArityOf(op); ++i) {
    for (size_t j = 0; j < instructions.size(); ++j)
      operands[i][j] = static_cast<T>(registers[instructions[j].operands[i]]);
  }
  const void* const inputs[] = {operands[0], operands[1], operands[2]};
  simd.Elementwise(*ops::All()[op], DTypeOf<T>())(std::ssize(instructions), operands[0], inputs);
  for (size_t j = 0; j < instructions.size(); ++j) registers[instructions[j].result] = operands[0][j];
}

struct DeviceArithmetic : ScalarArithmetic {
  double Apply(ScalarOp op, DType dtype, double a, double b, double c) const {
    if (simd == nullptr || !IsInexact(op, dtype)) return ScalarArithmetic::Apply(op, dtype, a, b, c);
    double registers[] = {a, b, c};
    (dtype == DType::kF32 ? RunLoop<float> : RunLoop<double>)(*simd, op, {{0, {0, 1, 2}}}, registers);
    return registers[0];
  }

  const SimdKernels* simd;
};

template <class Result>
SPOOL_ALWAYS_INLINE void RunScalars(RegisterOp op, ScalarOp called, absl::Span<const ScalarInstruction> instructions,
                                    double* registers) {
  using V = double;
  switch (op) {
#define SPOOL_CASE(Name, expression)                                   \
  case RegisterOp::k##Name:                                            \
    for (const ScalarInstruction& instruction : instructions) {        \
      [[maybe_unused]] const V a = registers[instruction.operands[0]]; \
      [[maybe_unused]] const V b = registers[instruction.operands[1]]; \
      [[maybe_unused]] const V c = registers[instruction.operands[2]]; \
      registers[instruction.result] = static_cast<Result>(expression); \
    }                                                                  \
    break;
    SPOOL_REGISTER_OPS(SPOOL_CASE)
    SPOOL_CASE(Call, EvaluateScalar(called, a, b, c))
#undef SPOOL_CASE
  }
}

}  // namespace

RegisterProgram::RegisterProgram(ScalarGraph graph) : graph_(std::move(graph)) {
  for (ScalarId id = ScalarGraph::Input(graph_.num_inputs), end = CountLeaves(graph_); id < end; ++id)
    constants_.push_back(graph_.nodes[id].constant());
  const RelaxedProducts products(graph_);
  Schedule(products.plain);

  const std::vector<ScalarId> registers = AssignRegisters(graph_, instructions_);
  for (ScalarInstruction& instruction : instructions_) {
    instruction.result = registers[instruction.result];
    for (ScalarId& operand : instruction.operands) operand = registers[operand];
  }
  for (const ScalarId id : graph_.outputs) outputs_.push_back(registers[id]);
  for (const ScalarId id : products.suspect) suspect_.push_back(registers[id]);
  num_registers_ = *std::ranges::max_element(registers) + 1;
}

// Each instruction joins the earliest run that has its op and does not come before its operands. Only the latest runs
// are open, or too many values would be waiting in registers.
void RegisterProgram::Schedule(const std::vector<bool>& plain_products) {
  constexpr ScalarId kOpenRuns = 32;
  const auto op_of = [&](ScalarId id) { return plain_products[id] ? ScalarOp{ops::kMulId} : graph_.nodes[id].op; };
  std::vector<ScalarId> uses(graph_.size());
  for (const ScalarNode& node : graph_.nodes) {
    for (const ScalarId operand : node.inputs()) ++uses[operand];
  }
  for (const ScalarId output : graph_.outputs) ++uses[output];

  // A product that only one sum uses becomes part of that, and has no uses left.
  const auto product_in = [&](ScalarId id) {
    const ScalarNode& node = graph_.nodes[id];
    for (int i = 1; i >= 0 && (node.op == ops::kAddId || node.op == ops::kSubId) && node.dtype == DType::kF64; --i) {
      const ScalarId term = node.operands[i];
      if (op_of(term) == ops::kMulId && uses[term] <= 1 && graph_.nodes[term].dtype == DType::kF64) return i;
    }
    return -1;
  };
  for (ScalarId id = 0; id < graph_.size(); ++id) {
    if (const int term = product_in(id); term >= 0) uses[graph_.nodes[id].operands[term]] = 0;
  }

  std::vector<ScalarId> run_of(graph_.size(), -1);
  std::vector<ScalarInstruction> unordered;
  for (ScalarId id = CountLeaves(graph_); id < graph_.size(); ++id) {
    if (uses[id] == 0) continue;
    const ScalarNode& node = graph_.nodes[id];
    Opcode opcode{RegisterOpOf(op_of(id)), op_of(id), node.dtype == DType::kF32, IsInexact(op_of(id), node.dtype)};
    ScalarInstruction instruction{id, node.operands};
    if (const int term = product_in(id); term >= 0) {
      opcode.op = node.op == ops::kAddId ? RegisterOp::kMulAdd : term == 0 ? RegisterOp::kMulSub : RegisterOp::kSubMul;
      instruction.operands = graph_.nodes[node.operands[term]].operands;
      instruction.operands[2] = node.operands[1 - term];
    }
    const auto num_runs = static_cast<ScalarId>(runs_.size());
    ScalarId run = std::max(num_runs - kOpenRuns, 0);
    for (const ScalarId operand : instruction.operands) run = std::max(run, run_of[operand] + (opcode.inexact ? 1 : 0));
    while (run < num_runs && (runs_[run].opcode != opcode || runs_[run].count == kLongestRun)) ++run;
    if (run == num_runs) runs_.push_back({opcode, 0});
    ++runs_[run].count;
    run_of[id] = run;
    unordered.push_back(instruction);
  }

  std::vector<ScalarId> next = {0};
  for (const OpRun& run : runs_) next.push_back(next.back() + run.count);
  instructions_ = unordered;
  for (const ScalarInstruction& instruction : unordered)
    instructions_[next[run_of[instruction.result]]++] = instruction;
}

void RegisterProgram::SetConstants(double* registers, int64_t lanes) const {
  std::fill_n(registers, lanes, 0);
  double* next = registers + ScalarGraph::Input(graph_.num_inputs) * lanes;
  if (lanes == 1) return void(std::ranges::copy(constants_, next));
  for (const double constant : constants_) next = std::fill_n(next, lanes, constant);
}

void RegisterProgram::Run(double* registers, const SimdKernels* simd) const {
  const ScalarInstruction* next = instructions_.data();
  for (const OpRun& run : runs_) {
    const absl::Span<const ScalarInstruction> instructions(next, run.count);
    if (run.opcode.inexact && simd != nullptr) {
      (run.opcode.narrow ? RunLoop<float> : RunLoop<double>)(*simd, run.opcode.called, instructions, registers);
    } else if (run.opcode.narrow) {
      RunScalars<float>(run.opcode.op, run.opcode.called, instructions, registers);
    } else {
      RunScalars<double>(run.opcode.op, run.opcode.called, instructions, registers);
    }
    next += run.count;
  }
  Mend(simd, registers, 1);
}

void RegisterProgram::RunLanes(const SimdKernels& simd, double* registers) const {
  const ScalarInstruction* next = instructions_.data();
  for (const OpRun& run : runs_) {
    const absl::Span<const ScalarInstruction> instructions(next, run.count);
    next += run.count;
    if (run.opcode.op != RegisterOp::kCall) {
      simd.lanes(run.opcode.op, instructions, registers);
      continue;
    }
    const ScalarOp op = run.opcode.called;
    for (const ScalarInstruction& instruction : instructions) {
      double* const result = registers + instruction.result * kRegisterLanes;
      const auto operand = [&](int i) { return registers + instruction.operands[i] * kRegisterLanes; };
      // The device's loops hold a bool in a byte.
      for (int lane = 0; lane < kRegisterLanes && IsPredicate(op); ++lane)
        result[lane] = EvaluateScalar(op, operand(0)[lane], operand(1)[lane], 0);
      const void* const operands[] = {operand(0), operand(1), operand(2)};
      if (!IsPredicate(op)) simd.Elementwise(*ops::All()[op], DType::kF64)(kRegisterLanes, result, operands);
    }
  }
  for (int lane = 0; lane < kRegisterLanes; ++lane) Mend(&simd, registers + lane, kRegisterLanes);
}

void RegisterProgram::Mend(const SimdKernels* simd, double* registers, int64_t lanes) const {
  bool has_nan = false;
  for (const ScalarId output : suspect_) has_nan |= std::isnan(registers[output * lanes]);
  if (!has_nan) return;
  PooledVector<double> values(graph_.size());
  for (ScalarId id = 1; id <= graph_.num_inputs; ++id) values[id] = registers[id * lanes];
  DeviceArithmetic arithmetic{{}, simd};
  ReplayScalars(arithmetic, graph_, values.data());
  for (size_t i = 0; i < outputs_.size(); ++i) registers[outputs_[i] * lanes] = values[graph_.outputs[i]];
}

}  // namespace spool::internal
