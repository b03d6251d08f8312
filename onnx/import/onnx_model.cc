#include <spool/abstract/execution/public_call.h>
#include <spool/base/quoting.h>
#include <spool/io/file_systems/file.h>
#include <spool/onnx/import/operators.h>

#include <absl/strings/str_replace.h>

#include <algorithm>

namespace spool {
namespace internal::onnx {

const Operator* FindOperator(std::string_view name) {
  for (const auto table : {ArrayOperators, AttentionOperators, ControlOperators, ElementwiseOperators, IndexOperators,
                           NetworkOperators, QuantizedOperators, RecurrentOperators, ReductionOperators,
                           ResamplingOperators, SelectionOperators, SignalOperators, WindowOperators}) {
    for (const Operator& op : table()) {
      if (name == op.name) return &op;
    }
  }
  return nullptr;
}

namespace {

bool FitsPort(const Tensor& x, const OnnxPort& port) {
  const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
  return x.dtype() == port.dtype.value_or(x.dtype()) &&
         std::ranges::equal(x.shape(), port.shape.value_or(x.shape()), fits);
}

// In the order of the ports.
Values ArgumentsFor(PublicCall& call, const std::vector<OnnxPort>& ports, const TensorMap& inputs) {
  std::string names;
  for (const OnnxPort& port : ports) names += (names.empty() ? "" : ", ") + Quoted(port.name);
  for (const auto& [name, tensor] : inputs) {
    call.Require(tensor);
    if (std::ranges::count(ports, name, &OnnxPort::name) == 0)
      call.Refuse("it has no input ", Quoted(name), ", but takes ", names.empty() ? "none" : names);
  }
  Values arguments;
  for (const OnnxPort& port : ports) {
    const auto found = inputs.find(port.name);
    if (found == inputs.end()) {
      call.Refuse("the input ", Quoted(port.name), " is missing");
    } else if (!FitsPort(arguments.emplace_back(found->second).tensor, port)) {
      call.Refuse("the input ", Quoted(port.name), " must be ", ToString(port), ", but it is ", found->second);
    }
  }
  return arguments;
}

TensorList RunProgram(const Program& program, const std::vector<Variable>& variables, const TensorMap& inputs) {
  Values arguments;
  Device device;
  {
    PublicCall call("OnnxModel");
    for (const Variable& variable : variables) call.Require(variable.cell());
    arguments = ArgumentsFor(call, program.inputs, inputs);
    if (call.failed()) return {program.outputs.size(), call.error()};
    device = PlacedDevice() ? PlacedDevice() : CurrentContext().DefaultDevice();
  }
  const DeviceScope placed(device);
  Frame frame(program.num_slots, device);
  for (const auto& [slot, constant] : program.constants) frame[slot] = {constant, /*is_known=*/true};
  for (size_t i = 0; i < variables.size(); ++i) frame[program.weights[i].slot] = variables[i].Read();
  TensorList outputs;
  const absl::Status status = Attempt([&] {
    for (const Value& output : frame.Run(program.main, std::move(arguments))) outputs.push_back(frame.Placed(output));
  });
  return status.ok() ? outputs : TensorList(program.outputs.size(), PublicCall("OnnxModel").Fail(status));
}

OnnxModel Load(const std::string& path, const LoadOnnxOptions& options) {
  const std::string bytes = Required(ReadModelFile(path));
  TensorList weights;
  auto program = std::make_shared<const Program>(Link(Required(ParseModel(bytes)), path, options, weights));
  std::vector<Variable> variables;
  for (const Tensor& weight : weights) Require(variables.emplace_back(weight).status());
  return OnnxModel(std::move(program), std::move(variables));
}

}  // namespace
}  // namespace internal::onnx

std::string ToString(const OnnxPort& port) {
  return internal::Text(port.dtype.has_value() ? ToString(*port.dtype) : "?",
                        port.shape.has_value() ? absl::StrReplaceAll(ToString(*port.shape), {{"-1", "?"}}) : "[...]");
}

OnnxModel::OnnxModel(std::shared_ptr<const internal::onnx::Program> program, std::vector<Variable> variables)
    : program_(std::move(program)), variables_(std::move(variables)) {}

const std::vector<OnnxPort>& OnnxModel::inputs() const { return program_->inputs; }
const std::vector<OnnxPort>& OnnxModel::outputs() const { return program_->outputs; }

TensorMap OnnxModel::operator()(const TensorMap& inputs) const {
  internal::TensorList results = internal::onnx::RunProgram(*program_, variables_, inputs);
  TensorMap named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = std::move(results[i]);
  return named;
}

Tensor OnnxModel::operator()(const Tensor& input) const {
  if (inputs().size() != 1)
    return internal::PublicCall("OnnxModel").Refuse("it has ", inputs().size(), " inputs, so pass them by name");
  return internal::onnx::RunProgram(*program_, variables_, {{inputs()[0].name, input}})[0];
}

void OnnxModel::Visit(nn::Visitor& visit) {
  for (size_t i = 0; i < variables_.size(); ++i) {
    const auto& [name, slot, trained] = program_->weights[i];
    trained ? visit(name, variables_[i]) : visit.Buffer(name, variables_[i]);
  }
}

absl::StatusOr<OnnxModel> LoadOnnx(const std::string& path, const LoadOnnxOptions& options) {
  std::optional<OnnxModel> model;
  const absl::Status status = internal::onnx::Attempt([&] { model = internal::onnx::Load(path, options); });
  if (!model.has_value()) return internal::ReportAbout("LoadOnnx", path, status);
  return *std::move(model);
}

}  // namespace spool
