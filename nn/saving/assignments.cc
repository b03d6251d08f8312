#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/base/message.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/nn/saving/assignments.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise/checks.h>

#include <absl/strings/str_join.h>

namespace spool::internal {
namespace {

std::string Listed(const std::vector<std::string>& names) {
  return absl::StrJoin(names, ", ", [](std::string* out, const std::string& name) { *out += Quoted(name); });
}

class Pairing {
 public:
  Pairing(const char* holder, const std::vector<nn::NamedVariable>& variables, const Sources& sources,
          const nn::LoadOptions& options)
      : sources_(sources) {
    std::map<std::string, std::string> unpaired;
    for (const auto& [name, source] : sources) {
      const std::string renamed = options.rename ? options.rename(name) : name;
      if (renamed.empty() && options.rename) continue;
      const auto [earlier, is_first] = unpaired.emplace(renamed, name);
      if (!is_first)
        faults_.push_back(
            Text(Quoted(earlier->second), " and ", Quoted(name), " are both renamed to ", Quoted(renamed)));
    }
    for (const auto& [name, variable] : variables) {
      const auto source = unpaired.extract(name);
      if (source.empty()) continue;
      const absl::StatusOr<TensorSpec>& spec = sources.at(source.mapped()).spec;
      if (!spec.ok()) {
        faults_.push_back(Text(Quoted(source.mapped()), ": ", spec.status().message()));
      } else if (!Fits(*spec, variable.spec())) {
        faults_.push_back(Text(Quoted(source.mapped()), " is ", *spec, ", but ", holder, " has ", variable.spec()));
      }
      Target& target = targets_[variable.cell().handle()];
      target.variable = variable;
      target.sources.push_back(source.mapped());
    }

    for (const auto& [name, variable] : variables) {
      if (!targets_.contains(variable.cell().handle())) report_.missing.push_back(name);
    }
    for (const auto& [renamed, name] : unpaired) report_.extra.push_back(name);
    if (!options.allow_missing && !report_.missing.empty()) faults_.push_back("missing: " + Listed(report_.missing));
    if (!options.allow_extra && !report_.extra.empty())
      faults_.push_back(Text("not in ", holder, ": ", Listed(report_.extra)));
  }

  absl::StatusOr<Assignments> Read(const std::string& subject) const {
    const auto refuse = [&](const std::string& why) { return ReportError(Invalid(subject, ": ", why)); };
    if (!faults_.empty()) return refuse(absl::StrJoin(faults_, "; "));
    Assignments assignments{{}, {}, report_};
    for (const auto& [cell, target] : targets_) {
      const DeviceScope there(target.variable.device());
      const std::string& name = target.sources[0];
      const absl::StatusOr<Tensor> first = sources_.at(name).read();
      SPOOL_RETURN_IF_ERROR(first.status());
      for (const std::string& other : absl::MakeSpan(target.sources).subspan(1)) {
        const absl::StatusOr<Tensor> second = sources_.at(other).read();
        SPOOL_RETURN_IF_ERROR(second.status());
        if (ChecksumOf(*first) != ChecksumOf(*second))
          return refuse(Text(Quoted(name), " and ", Quoted(other), " differ, but they are one tied weight"));
      }
      const OriginScope named({"Load", false, ambient.origin.device});
      const Tensor value =
          CastWithinRange(ToDevice(*first, target.variable.device()), target.variable.dtype(), Quoted(name));
      SPOOL_RETURN_IF_ERROR(value.status());
      assignments.variables.push_back(target.variable);
      assignments.values.push_back(value);
    }
    return assignments;
  }

 private:
  struct Target {
    Variable variable;
    // Their names before renaming.
    std::vector<std::string> sources;
  };

  const Sources& sources_;
  std::map<const AbstractTensorHandle*, Target> targets_;
  std::vector<std::string> faults_;
  nn::LoadReport report_;
};

}  // namespace

Sources SourcesOf(const TensorFile& file) {
  Sources sources;
  const auto shared = std::make_shared<const TensorFile>(file);
  const auto add = [&](const std::string& name, absl::StatusOr<TensorSpec> spec) {
    sources[name] = {std::move(spec), [shared, name] { return shared->Read(name); }};
  };
  for (const auto& [name, why] : file.unreadable()) add(name, why);
  for (const auto& [name, spec] : file.Specs()) add(name, spec);
  return sources;
}

bool Fits(const TensorSpec& spec, const TensorSpec& wanted) {
  const DType from = spec.dtype;
  const DType to = wanted.dtype;
  const bool widens = IsInteger(from) && IsInteger(to) && Promote(from, to) == to;
  return spec.shape == wanted.shape &&
         (from == to || widens || (IsFloating(from) && IsFloating(to)) || (IsComplex(from) && IsComplex(to)));
}

absl::StatusOr<Assignments> ReadAssignments(const std::string& subject, const char* holder,
                                            const std::vector<nn::NamedVariable>& variables, const Sources& sources,
                                            const nn::LoadOptions& options) {
  // A layer that was given bad sizes has no variables to load into.
  for (const auto& [name, variable] : variables) SPOOL_RETURN_IF_ERROR(variable.status());
  return Pairing(holder, variables, sources, options).Read(subject);
}

}  // namespace spool::internal
