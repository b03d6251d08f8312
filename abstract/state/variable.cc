#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/variable.h>

namespace spool {
namespace {

using internal::CheckIsCell;
using internal::Invalid;
using internal::PublicCall;

absl::Status ReadShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  outputs[0] = op.input(0).spec();
  return CheckIsCell(op.input(0));
}

absl::Status AssignShape(const AbstractOperation& op, absl::Span<TensorSpec> outputs) {
  if (op.num_inputs() % 2 != 0) return Invalid("needs one value for each variable");
  for (int i = 0; i < op.num_inputs(); i += 2) {
    const Tensor& cell = op.input(i);
    const Tensor& value = op.input(i + 1);
    SPOOL_RETURN_IF_ERROR(CheckIsCell(cell));
    if (isa<internal::VariableCell>(value.handle())) return Invalid("a variable cannot hold a variable");
    if (cell.spec() != value.spec()) return Invalid("cannot store ", value, " in a variable of ", cell);
  }
  outputs[0] = {DType::kBool, {}};
  return absl::OkStatus();
}

}  // namespace

constinit const OpDef ops::kReadVariable{.name = "ReadVariable",
                                         .id = internal::kReadVariableId,
                                         .shape_rule = ReadShape,
                                         .effects = Effects::kReadsVariable,
                                         .takes_complex = true};

constinit const OpDef ops::kAssignVariables{.name = "AssignVariables",
                                            .id = internal::kAssignVariablesId,
                                            .inputs = {0, Arity::kAny},
                                            .shape_rule = AssignShape,
                                            .effects = Effects::kWritesVariables,
                                            .takes_complex = true};

Variable::Variable(const Tensor& initial) {
  const PublicCall call("Variable");
  const auto cell = std::allocate_shared<Tensor>(internal::PoolAllocator<Tensor>());
  *cell = MakeTensor<internal::VariableCell>(
      initial.spec(), initial.device() ? initial.device() : CurrentContext().DefaultDevice(), cell);
  Tensor stored = OpCall(ops::kAssignVariables, *cell, initial).Run();
  if (CarriesError(stored)) *cell = std::move(stored);
  cell_ = cell;
}

const Tensor& Variable::NoCell() {
  static const Tensor none;
  return none;
}

Variable Variable::FromCell(const Tensor& cell) {
  Variable variable;
  if (isa<internal::VariableCell>(cell.handle()))
    variable.cell_ = std::allocate_shared<Tensor>(internal::PoolAllocator<Tensor>(), cell);
  return variable;
}

bool Variable::frozen() const {
  const auto* state = dyn_cast<internal::VariableCell>(cell().handle());
  return state != nullptr && state->frozen().Get();
}

void Variable::SetFrozen(bool frozen) const {
  if (const auto* state = dyn_cast<internal::VariableCell>(cell().handle())) state->frozen().Set(frozen);
}

Tensor Variable::Read() const { return OpCall(ops::kReadVariable, cell()).Run(); }

absl::Status Variable::Assign(const Tensor& value) const {
  const PublicCall call("Assign");
  return AssignAll({this, 1}, {&value, 1});
}

absl::Status AssignAll(absl::Span<const Variable> variables, absl::Span<const Tensor> values) {
  PublicCall call("AssignAll");
  if (variables.size() != values.size()) {
    return call.Refuse("got ", values.size(), " values for ", variables.size(), " variables").status();
  }
  OpCall assign(ops::kAssignVariables);
  for (size_t i = 0; i < values.size(); ++i) assign.Add(variables[i].cell()).Add(values[i]);
  return assign.Run().status();
}

}  // namespace spool
