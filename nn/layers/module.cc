#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/nn/module.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise/checks.h>

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <set>

namespace spool::nn {
namespace {

thread_local int skipping_init = 0;
constinit std::atomic<uint64_t> walks = 0;

}  // namespace

SkipInit::SkipInit() { ++skipping_init; }
SkipInit::~SkipInit() { --skipping_init; }
bool SkipInit::active() { return skipping_init > 0; }

Visitor::Visitor(Callbacks callbacks) : callbacks_(std::move(callbacks)), serial_(++walks) {}

void Visitor::Locate(const internal::LayerPath& path) const {
  if (!prefix_.empty()) path.Note(std::string_view(prefix_).substr(0, prefix_.size() - 1), serial_);
}

void Visitor::Matrix(std::string_view name, Variable& weight, Variable& scales) {
  if (callbacks_.on_matrix && weight.defined()) callbacks_.on_matrix(prefix_ + std::string(name), weight, scales);
  if (!scales.defined()) return (*this)(name, weight);
  Buffer(name, weight);
  Statistic(std::string(name) + "_scale", scales);
}

void Visitor::State(std::string_view name, Variable& variable, const internal::StateRole& role) const {
  if (!variable.defined()) return;
  const Callback& callback =
      role.kind == internal::StateRole::kParameter ? callbacks_.on_parameter : callbacks_.on_buffer;
  if (callbacks_.on_state) {
    callbacks_.on_state(prefix_ + std::string(name), variable, role);
  } else if (callback && role.listed) {
    callback(prefix_ + std::string(name), variable);
  }
  // The callback may have replaced the variable.
  if (const auto* cell = dyn_cast<internal::VariableCell>(variable.cell().handle())) Locate(cell->layer());
}

size_t Visitor::Enter(std::string_view name) {
  const size_t outer = prefix_.size();
  prefix_.append(name).push_back('.');
  return outer;
}

std::vector<NamedVariable> NamedParameters(ModuleRef module) {
  std::vector<NamedVariable> parameters;
  std::set<const AbstractTensorHandle*> seen;
  module.Walk({[&](const std::string& name, const Variable& parameter) {
    if (seen.insert(parameter.cell().handle()).second) parameters.push_back({name, parameter});
  }});
  return parameters;
}

std::vector<Variable> Parameters(ModuleRef module) {
  std::vector<Variable> parameters;
  for (NamedVariable& named : NamedParameters(module)) parameters.push_back(std::move(named.variable));
  return parameters;
}

std::vector<NamedVariable> NamedVariables(ModuleRef module) {
  std::vector<NamedVariable> variables;
  const auto add = [&](const std::string& name, const Variable& variable) { variables.push_back({name, variable}); };
  module.Walk({add, add});
  return variables;
}

void SetTraining(ModuleRef module, bool training) {
  module.Walk({.on_mode = [training](const Flag& flag) { flag.Set(training); }});
}

void SetFrozen(ModuleRef module, bool frozen) {
  module.Walk({[frozen](const std::string&, const Variable& parameter) { parameter.SetFrozen(frozen); }});
}

std::string Summary(ModuleRef module) {
  struct Row {
    std::string name;
    std::string spec;
    std::string note;
  };
  std::vector<Row> rows;
  std::map<const AbstractTensorHandle*, std::string> first_names;
  int64_t trained = 0;
  int64_t frozen = 0;
  int64_t bytes = 0;
  const auto add = [&](const std::string& name, const Variable& variable, bool is_parameter) {
    const auto [first, is_new] = first_names.emplace(variable.cell().handle(), name);
    const char* role = !is_parameter ? "buffer" : variable.frozen() ? "frozen" : "";
    rows.push_back({name, ToString(variable.spec()), is_new ? role : "tied to " + first->second});
    if (!is_new) return;
    bytes += variable.cell().size() * SizeOf(variable.dtype());
    if (is_parameter) (variable.frozen() ? frozen : trained) += variable.cell().size();
  };
  module.Walk({[&](const std::string& name, const Variable& variable) { add(name, variable, true); },
               [&](const std::string& name, const Variable& variable) { add(name, variable, false); }});

  int name_width = 0;
  int spec_width = 0;
  for (const Row& row : rows) {
    name_width = std::max(name_width, static_cast<int>(row.name.size()));
    spec_width = std::max(spec_width, static_cast<int>(row.spec.size()));
  }
  std::string text;
  for (const auto& [name, spec, note] : rows) {
    absl::StrAppendFormat(&text, "%-*s  %-*s%s\n", name_width, name, note.empty() ? 0 : spec_width + 2, spec, note);
  }
  return internal::Text(text, trained + frozen, " parameters, of which ", trained, " are trained; ", bytes, " bytes\n");
}

}  // namespace spool::nn

void spool::internal::Detach(nn::ModuleRef copy, const nn::CloneOptions& options) {
  // The originals are held, so that no clone can come to have the address of one.
  std::vector<Variable> originals;
  std::map<const AbstractTensorHandle*, size_t> positions;
  copy.Walk({.on_state = [&](const std::string&, const Variable& variable, const StateRole&) {
    if (positions.emplace(variable.cell().handle(), originals.size()).second) originals.push_back(variable);
  }});
  const TensorList values = Snapshot(originals);

  std::vector<Variable> clones(originals.size());
  const auto replace = [&](const std::string& name, Variable& variable, const StateRole& role) {
    // A Visit may come to one member twice.
    const auto found = positions.find(variable.cell().handle());
    if (found == positions.end()) return;
    Variable& clone = clones[found->second];
    if (!clone.defined()) {
      PublicCall call("nn::Clone");
      if (!IsFloating(options.dtype.value_or(DType::kF32)))
        call.Refuse("needs a floating dtype, but got ", *options.dtype);
      Tensor value = call.failed() ? call.error() : values[found->second];
      if (options.dtype.has_value() && IsFloating(value.dtype())) {
        const bool stays_wide = role.kind == StateRole::kStatistic || role.kind == StateRole::kSlot;
        value = CastWithinRange(value, stays_wide ? Widened(*options.dtype) : *options.dtype, Quoted(name));
      }
      clone = Variable(options.device ? ToDevice(value, options.device) : value);
      clone.SetFrozen(variable.frozen());
    }
    variable = clone;
  };
  copy.Walk({.on_mode = [](Flag& training) { training = Flag(training.Get()); }, .on_state = replace});
}
