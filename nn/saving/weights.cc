#include <spool/abstract/error.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/nn/saving/assignments.h>
#include <spool/nn/weights.h>

namespace spool::nn {
namespace {

using internal::Quoted;

absl::StatusOr<LoadReport> AssignFrom(const std::string& subject, ModuleRef module, const internal::Sources& sources,
                                      const LoadOptions& options) {
  internal::ScalesOfWeights scales;
  module.Walk({.on_matrix = [&](const std::string&, const Variable& weight, const Variable& its_scales) {
    if (its_scales.defined()) scales[weight.cell().handle()] = its_scales;
  }});
  const auto assignments =
      internal::ReadAssignments(subject, "the model", NamedVariables(module), sources, options, scales);
  SPOOL_RETURN_IF_ERROR(assignments.status());
  SPOOL_RETURN_IF_ERROR(AssignAll(assignments->variables, assignments->values));
  return assignments->report;
}

}  // namespace

TensorMap StateDict(ModuleRef module) {
  const std::vector<NamedVariable> named = NamedVariables(module);
  std::vector<Variable> variables;
  variables.reserve(named.size());
  for (const NamedVariable& one : named) variables.push_back(one.variable);
  const internal::TensorList values = internal::Snapshot(variables);
  TensorMap tensors;
  for (size_t i = 0; i < named.size(); ++i) {
    const auto [entry, is_new] = tensors.emplace(named[i].name, values[i]);
    if (!is_new)
      entry->second =
          ErrorTensor(internal::Invalid("nn::StateDict: the module's Visit names ", Quoted(named[i].name), " twice"));
  }
  return tensors;
}

absl::Status Save(ModuleRef module, const std::string& path, const SaveOptions& options) {
  const auto refuse = [&](const auto&... why) {
    return internal::ReportAbout("Save", path, internal::Invalid(why...));
  };
  const TensorMap all = StateDict(module);
  TensorMap chosen;
  for (const NamedVariable& one : NamedVariables(module)) {
    if (options.filter && !options.filter(one)) continue;
    const std::string name = options.rename ? options.rename(one.name) : one.name;
    if (name.empty() && options.rename) continue;
    if (!chosen.emplace(name, all.at(one.name)).second && options.rename)
      return refuse("two variables are renamed to ", Quoted(name));
  }
  if (chosen.empty() && !all.empty()) return refuse("the filter and the renaming leave no variable to write");
  return path.ends_with(".npz") ? SaveNpz(chosen, path) : SaveSafetensors(chosen, path);
}

absl::StatusOr<LoadReport> LoadStateDict(ModuleRef module, const TensorMap& tensors, const LoadOptions& options) {
  internal::Sources sources;
  for (const auto& entry : tensors) {
    const Tensor& tensor = entry.second;
    if (!tensor.ok()) return internal::Prefixed("LoadStateDict: " + Quoted(entry.first), tensor.status());
    sources[entry.first] = {tensor.spec(), [&tensor] { return tensor; }};
  }
  return AssignFrom("LoadStateDict", module, sources, options);
}

absl::StatusOr<LoadReport> Load(ModuleRef module, const std::string& path, const LoadOptions& options) {
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  return AssignFrom(internal::NamingFile("Load", path), module, internal::SourcesOf(*file, options.map), options);
}

}  // namespace spool::nn
