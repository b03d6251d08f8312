#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/nn/weights.h>
#include <spool/ops/cast.h>

#include <absl/strings/str_join.h>

#include <map>

namespace spool {
namespace {

using internal::Quoted;
using internal::Text;

bool Converts(DType from, DType to) {
  return from == to || (IsFloating(from) && IsFloating(to)) || (IsInteger(from) && IsInteger(to) && from < to);
}

std::string Listed(const std::vector<std::string>& names) {
  return absl::StrJoin(names, ", ", [](std::string* out, const std::string& name) { *out += Quoted(name); });
}

// Pairs the variables with the tensors that they are to get.
class Loading {
 public:
  Loading(const char* holder, const std::vector<nn::NamedVariable>& variables,
          const std::map<std::string, TensorSpec>& specs, const nn::LoadOptions& options) {
    std::map<std::string, std::string> sources;
    for (const auto& [name, spec] : specs) {
      const std::string renamed = options.rename ? options.rename(name) : name;
      if (renamed.empty() && options.rename) continue;
      const auto [earlier, is_first] = sources.emplace(renamed, name);
      if (!is_first)
        faults_.push_back(
            Text(Quoted(earlier->second), " and ", Quoted(name), " are both renamed to ", Quoted(renamed)));
    }
    for (const auto& [name, variable] : variables) {
      const auto source = sources.extract(name);
      if (source.empty()) continue;
      const TensorSpec& spec = specs.at(source.mapped());
      if (spec.shape != variable.shape() || !Converts(spec.dtype, variable.dtype())) {
        faults_.push_back(Text(Quoted(source.mapped()), " is ", spec, ", but ", holder, " has ", variable.spec()));
      }
      Target& target = targets_[variable.cell().handle()];
      target.variable = variable;
      target.sources.push_back(source.mapped());
    }

    for (const auto& [name, variable] : variables) {
      if (!targets_.contains(variable.cell().handle())) report_.missing.push_back(name);
    }
    for (const auto& [renamed, name] : sources) report_.extra.push_back(name);
    if (!options.allow_missing && !report_.missing.empty()) faults_.push_back("missing: " + Listed(report_.missing));
    if (!options.allow_extra && !report_.extra.empty())
      faults_.push_back(Text("not in ", holder, ": ", Listed(report_.extra)));
  }

  absl::StatusOr<nn::LoadReport> Run(const std::string& subject,
                                     absl::FunctionRef<absl::StatusOr<Tensor>(const std::string&)> read) const {
    const auto refuse = [&](const std::string& why) { return ReportError(internal::Invalid(subject, ": ", why)); };
    if (!faults_.empty()) return refuse(absl::StrJoin(faults_, "; "));
    std::vector<Variable> variables;
    std::vector<Tensor> values;
    for (const auto& [cell, target] : targets_) {
      const DeviceScope there(target.variable.device());
      const absl::StatusOr<Tensor> first = read(target.sources[0]);
      SPOOL_RETURN_IF_ERROR(first.status());
      for (const std::string& other : absl::MakeSpan(target.sources).subspan(1)) {
        const absl::StatusOr<Tensor> second = read(other);
        SPOOL_RETURN_IF_ERROR(second.status());
        if (internal::BytesOf(*first) == internal::BytesOf(*second)) continue;
        return refuse(Text(Quoted(target.sources[0]), " and ", Quoted(other), " differ, but they are one tied weight"));
      }
      variables.push_back(target.variable);
      values.push_back(Cast(ToDevice(*first, target.variable.device()), target.variable.dtype()));
    }
    SPOOL_RETURN_IF_ERROR(AssignAll(variables, values));
    return report_;
  }

 private:
  struct Target {
    Variable variable;
    // Their names before renaming.
    std::vector<std::string> sources;
  };

  std::map<const AbstractTensorHandle*, Target> targets_;
  std::vector<std::string> faults_;
  nn::LoadReport report_;
};

// A layer that was given bad sizes has no variables to load into.
absl::Status CheckVariables(const std::vector<nn::NamedVariable>& variables) {
  for (const auto& [name, variable] : variables) SPOOL_RETURN_IF_ERROR(variable.status());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<nn::LoadReport> internal::AssignFromFile(const std::string& subject, const char* holder,
                                                        const std::vector<nn::NamedVariable>& variables,
                                                        const TensorFile& file, const nn::LoadOptions& options) {
  SPOOL_RETURN_IF_ERROR(CheckVariables(variables));
  return Loading(holder, variables, file.Specs(), options).Run(subject, [&](const std::string& name) {
    return file.Read(name);
  });
}

namespace nn {

TensorMap StateDict(ModuleRef module) {
  TensorMap tensors;
  for (const auto& [name, variable] : NamedVariables(module)) {
    const auto [entry, is_new] = tensors.emplace(name, variable.Read());
    if (!is_new)
      entry->second =
          ErrorTensor(internal::Invalid("nn::StateDict: the module's Visit names ", Quoted(name), " twice"));
  }
  return tensors;
}

absl::Status Save(ModuleRef module, const std::string& path) {
  return path.ends_with(".npz") ? SaveNpz(StateDict(module), path) : SaveSafetensors(StateDict(module), path);
}

absl::StatusOr<LoadReport> LoadStateDict(ModuleRef module, const TensorMap& tensors, const LoadOptions& options) {
  const std::vector<NamedVariable> variables = NamedVariables(module);
  SPOOL_RETURN_IF_ERROR(CheckVariables(variables));
  std::map<std::string, TensorSpec> specs;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.ok()) return internal::Prefixed("LoadStateDict: " + Quoted(name), tensor.status());
    specs.emplace(name, tensor.spec());
  }
  return Loading("the model", variables, specs, options).Run("LoadStateDict", [&](const std::string& name) {
    return tensors.at(name);
  });
}

absl::StatusOr<LoadReport> Load(ModuleRef module, const std::string& path, const LoadOptions& options) {
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  return internal::AssignFromFile(internal::NamingFile("Load", path), "the model", NamedVariables(module), *file,
                                  options);
}

}  // namespace nn
}  // namespace spool
