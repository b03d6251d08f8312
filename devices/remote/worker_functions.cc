// The commands of a Worker that define and call functions.
#include <spool/abstract/error.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/devices/remote/worker.h>
#include <spool/graph/files/file_format.h>
#include <spool/graph/graph_function.h>
#include <spool/ops/cast.h>

#include <algorithm>

namespace spool::internal::remote {

void Worker::Define(Decoder& in) {
  PassOptions passes;
  for (const auto flag : kPassFlags) passes.*flag = in.GetBool();
  passes.native = in.GetBool();

  Function function;
  TensorList written;
  GraphLinks links{.tensors = {}, .device = device_->device()};
  for (int64_t left = in.GetCount(); left > 0 && in.ok(); --left) {
    const int64_t kind = in.GetUpTo(kWrittenVariable, "a kind of link");
    const Tensor& linked = links.tensors.emplace_back(kind == kLinkedConstant ? GetOperand(in) : GetCell(in));
    if (kind != kLinkedConstant) (kind == kWrittenVariable ? written : function.cells).push_back(linked);
    if (kind == kLinkedConstant && !linked.ok()) function.error = linked;
  }
  function.num_written = written.size();
  function.cells.insert(function.cells.end(), written.begin(), written.end());

  Decoder body(in.GetString());
  if (in.ok() && !function.error.defined()) {
    Graph graph = DecodeGraph(body, graph_file::kVersion, ops_, &links);
    in.Fail(body.status());
    if (in.ok()) function.graph = std::make_shared<GraphFunction>("Compile", std::move(graph), std::move(passes));
  }
  functions_.emplace(next_id_++, std::move(function));
}

Tensor Worker::GetCell(Decoder& in) {
  Tensor& cell = cells_[in.GetInteger()];
  const TensorSpec spec = in.GetSpec();
  if (!cell.defined()) cell = MakeTensor<VariableCell>(spec, device_->device());
  if (cell.spec() != spec || cell.device() != device_->device()) in.Fail(Invalid("a variable has changed"));
  return cell;
}

void Worker::Call(Decoder& in) {
  const int64_t id = in.GetInteger();
  const auto found = functions_.find(id);
  if (found == functions_.end()) return in.Fail(Invalid("there is no function ", id));
  const Function& function = found->second;
  TensorList operands = GetOperands(in);
  const auto num_results = static_cast<size_t>(in.GetUpTo(kMaxResults, "a count of results"));
  if (operands.size() < function.cells.size() || num_results < function.num_written)
    in.Fail(Invalid("a call does not fit function ", id));
  if (!in.ok()) return;

  const absl::Span<Tensor> values = absl::MakeSpan(operands).last(function.cells.size());
  Tensor error = function.error;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = ToDevice(values[i], device_->device());
    if (CarriesError(values[i])) error = values[i];
    if (!CarriesError(values[i]) && values[i].spec() != function.cells[i].spec())
      return in.Fail(Invalid("cannot store ", values[i], " in a variable of ", function.cells[i]));
  }

  TensorList outputs(num_results - function.num_written, error);
  if (!error.defined()) {
    const auto cell = [&](size_t i) { return cast<VariableCell>(function.cells[i].handle()); };
    // Storing the same value again would count as a change, and have the function pack its weights again.
    for (size_t i = 0; i < values.size(); ++i) {
      Tensor value = std::move(values[i]);
      if (cell(i)->Load().handle() != value.handle()) cell(i)->Store(std::move(value));
    }
    function.graph->CallTaking(absl::MakeSpan(operands).first(operands.size() - values.size()),
                               absl::MakeSpan(outputs));
    for (size_t i = values.size() - function.num_written; i < values.size(); ++i) values[i] = cell(i)->Load();
  }
  for (Tensor& output : outputs) Keep(std::move(output));
  for (Tensor& value : values.last(function.num_written)) Keep(std::move(value));
}

}  // namespace spool::internal::remote
