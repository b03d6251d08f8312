#include <spool/abstract/cancellation.h>
#include <spool/abstract/error.h>
#include <spool/base/quoting.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/trace/tracer.h>
#include <spool/onnx/import/call.h>
#include <spool/onnx/import/operators.h>
#include <spool/ops/cast.h>
#include <spool/ops/layout.h>

#include <algorithm>

namespace spool::internal::onnx {
namespace {

template <class T>
std::vector<T> Elements(const Call& call, int i) {
  if (!call.value(i).known && Tracing()) {
    Refuse("input ", i,
           " decides a shape, and depends on the values of the model's inputs, which a trace does not have");
  }
  return Required((call.value(i).known ? call.value(i).tensor : call.x(i)).template ToVector<T>());
}

template <class T>
T Only(const std::vector<T>& elements, int i) {
  if (elements.size() != 1) Refuse("input ", i, " must be one number, but it has ", elements.size());
  return elements[0];
}

}  // namespace

HostScope::HostScope()
    : context_(BaseContext().FindDevice(Device::Cpu()) != nullptr ? BaseContext() : DefaultContext()) {}

Values Frame::Run(const Block& block, Values inputs) {
  if (inputs.size() != block.inputs.size())
    Refuse("its graph takes ", block.inputs.size(), " inputs, but there are ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) slots_[block.inputs[i]] = std::move(inputs[i]);
  for (const Step& step : block.steps) {
    if (const Tensor error = RunStep(step); error.defined()) return Values(TensorList(block.outputs.size(), error));
    for (const int slot : step.released) slots_[slot] = {};
  }
  Values outputs;
  for (const int slot : block.outputs) outputs.push_back(slots_[slot]);
  return outputs;
}

Tensor Frame::Placed(const Value& value) const {
  if (!value.tensor.defined()) Refuse("needs a tensor, but got ", value.sequence != nullptr ? "a sequence" : "nothing");
  if (!value.known || value.tensor.device() == device_) return value.tensor;
  const ContextScope below_transforms(BaseContext());
  return ToDevice(value.tensor, device_);
}

Tensor Frame::RunStep(const Step& step) {
  const auto is_known = [&](int slot) { return slot == kNoSlot || slots_[slot].known; };
  const bool on_host = step.op->kind == Operator::kOfShapes ||
                       (step.op->kind == Operator::kPure && std::ranges::all_of(step.inputs, is_known));
  const auto named = [&](const absl::Status& error) {
    const std::string_view name = step.op->name;
    return Prefixed(Text("OnnxModel: the ", name.substr(0, name.find('(')), " node ", Quoted(step.name)), error);
  };
  Values results;
  const absl::Status status = Attempt([&] {
    if (CancellationRequested()) Require(WasCancelled());
    std::optional<HostScope> host;
    if (on_host) host.emplace();
    results = step.op->run(Call(*this, step, on_host));
    for (size_t i = results.size(); i < step.outputs.size(); ++i) {
      if (step.outputs[i] != kNoSlot) Refuse("has no output ", i);
    }
  });
  if (!status.ok()) return ErrorTensor(named(status));
  // The handler has seen this one already.
  for (const Value& result : results) {
    if (CarriesError(result.tensor)) return MakeTensor<ErrorHandle>(named(result.tensor.status()), /*seen=*/false);
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i] == kNoSlot) continue;
    results[i].known |= on_host;
    slots_[step.outputs[i]] = std::move(results[i]);
  }
  return {};
}

const Value& Call::value(int i) const {
  static const auto* const nothing = new Value;
  return i < num_inputs() && step_.inputs[i] != kNoSlot ? frame_[step_.inputs[i]] : *nothing;
}

Tensor Call::x(int i) const {
  if (!value(i).tensor.defined()) Refuse("needs a tensor for input ", i);
  return on_host_ ? value(i).tensor : frame_.Placed(value(i));
}

Tensor Call::x(int i, int least, int most) const {
  Tensor input = x(i);
  if (input.rank() < least || input.rank() > most)
    Refuse("input ", i, " needs ", least < most ? "at least " : "", least, " axes, but it is ", input);
  return input;
}

TensorList Call::All(int first) const {
  TensorList all;
  for (int i = first; i < num_inputs(); ++i) all.push_back(x(i));
  return all;
}

const TensorList& Call::Sequence(int i) const {
  if (value(i).sequence == nullptr) Refuse("needs a sequence for input ", i);
  return *value(i).sequence;
}

Integers Call::ReadIntegers(int i) const { return Elements<int64_t>(*this, i); }
std::vector<double> Call::ReadNumbers(int i) const { return Elements<double>(*this, i); }
int64_t Call::ReadInteger(int i) const { return Only(ReadIntegers(i), i); }
double Call::ReadNumber(int i) const { return Only(ReadNumbers(i), i); }

const StepAttribute* Call::Find(const char* name) const {
  const auto found = std::ranges::find(step_.attributes, std::string_view(name), &StepAttribute::name);
  return found != step_.attributes.end() ? &*found : nullptr;
}

void Call::RefuseAttribute(const char* name) {
  Refuse("the attribute ", Quoted(name), " is missing, or of the wrong type");
}

int Call::Word(const char* name, std::initializer_list<std::string_view> words) const {
  if (!Has(name)) return 0;
  const auto* found = std::ranges::find(words, String(name));
  if (found == words.end()) Refuse("Spool lacks the ", name, " ", Quoted(String(name)));
  return static_cast<int>(found - words.begin());
}

DType Call::Type(const char* name, std::optional<DType> otherwise) const {
  if (otherwise.has_value() && Int(name, 0) == 0) return *otherwise;
  const std::optional<DType> dtype = DTypeOfCode(Int(name));
  if (!dtype.has_value()) Refuse("Spool has no dtype for ", NameOfCode(Int(name)));
  return *dtype;
}

Tensor Call::TensorAttribute(const char* name) const {
  if (!Has(name) || !Find(name)->tensor.defined()) RefuseAttribute(name);
  return on_host_ ? Find(name)->tensor : frame_.Placed({Find(name)->tensor, /*is_known=*/true});
}

const Block& Call::Body(const char* name) const {
  if (!Has(name) || Find(name)->block == nullptr) RefuseAttribute(name);
  return *Find(name)->block;
}

Tensor Checked(Tensor x) {
  if (CarriesError(x)) Require(x.status());
  return x;
}

int AxisOf(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Refuse("there is no axis ", axis, " among ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes AxesOf(const Integers& axes, int rank) {
  Axes distinct;
  for (const int64_t axis : axes) {
    if (distinct.Contains(AxisOf(axis, rank))) Refuse("axis ", axis, " is named twice");
    distinct.push_back(AxisOf(axis, rank));
  }
  if (distinct.overflowed()) Refuse("a tensor has at most ", kMaxRank, " axes");
  return distinct;
}

Tensor AlongAxis(const Tensor& x, int64_t axis, int rank) {
  return Reshape(x, x.shape().Then(Shape::Filled(std::max(rank - static_cast<int>(axis) - x.rank(), 0), 1)));
}

int64_t Bounded(const char* what, int64_t value, int64_t least) {
  if (value < least || value > int64_t{1} << 31) Refuse(what, " cannot be ", value);
  return value;
}

}  // namespace spool::internal::onnx
