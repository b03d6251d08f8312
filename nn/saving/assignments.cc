#include <spool/abstract/error.h>
#include <spool/abstract/placement.h>
#include <spool/backends/cpu/cpu_context.h>
#include <spool/base/message.h>
#include <spool/devices/default_context.h>
#include <spool/devices/user_memory.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/nn/saving/assignments.h>
#include <spool/ops/cast.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/linalg/quantized_product.h>
#include <spool/ops/quantize.h>

#include <absl/strings/str_join.h>

#include <set>

namespace spool::internal {
namespace {

std::string Listed(const std::vector<std::string>& names) {
  return absl::StrJoin(names, ", ", [](std::string* out, const std::string& name) { *out += Quoted(name); });
}

class Pairing {
 public:
  Pairing(const char* holder, const std::vector<nn::NamedVariable>& variables, const Sources& sources,
          const nn::LoadOptions& options, const ScalesOfWeights& scales)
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
    std::set<const AbstractTensorHandle*> derived;
    for (const auto& [name, variable] : variables) {
      const auto source = unpaired.extract(name);
      if (source.empty()) continue;
      const absl::StatusOr<TensorSpec>& spec = sources.at(source.mapped()).spec;
      Target& target = targets_[variable.cell().handle()];
      target.variable = variable;
      target.sources.push_back(source.mapped());
      const auto its_scales = scales.find(variable.cell().handle());
      if (!spec.ok()) {
        faults_.push_back(Text(Quoted(source.mapped()), ": ", spec.status().message()));
      } else if (its_scales != scales.end() && IsFloating(spec->dtype) && spec->shape == variable.shape()) {
        target.scales = its_scales->second;
        derived.insert(target.scales.cell().handle());
      } else if (!Fits(*spec, variable.spec())) {
        faults_.push_back(Text(Quoted(source.mapped()), " is ", *spec, ", but ", holder, " has ", variable.spec()));
      }
    }

    for (const auto& [name, variable] : variables) {
      const bool is_read = targets_.contains(variable.cell().handle());
      if (is_read != derived.contains(variable.cell().handle())) continue;
      is_read ? faults_.push_back(Quoted(name) + " has the scales of a weight that is floating")
              : report_.missing.push_back(name);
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
    // A tensor that is converted is there twice for a moment, so the largest come while little else is there.
    std::vector<const Target*> order;
    for (const auto& [cell, target] : targets_) order.push_back(&target);
    std::ranges::stable_sort(order, std::greater(),
                             [](const Target* target) { return target->variable.cell().size(); });
    const auto add = [&](const Variable& variable, const Tensor& value) {
      assignments.variables.push_back(variable);
      return assignments.values.emplace_back(value).status();
    };
    constexpr int64_t kLargeBytes = 1 << 20;
    int64_t converted_bytes = 0;
    for (const Target* const next : order) {
      const Target& target = *next;
      // The device would keep that memory for later use.
      if (std::exchange(converted_bytes, 0) >= kLargeBytes) DefaultCpu().ReleaseCachedMemory();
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
      if (first->dtype() != target.variable.dtype()) converted_bytes = first->size() * SizeOf(first->dtype());
      Tensor value = ToDevice(*first, target.variable.device());
      if (target.scales.defined()) {
        const auto [codes, scales] = Quantize(value, {GroupSize(value.dim(1), target.scales.shape()[1])});
        SPOOL_RETURN_IF_ERROR(add(target.scales, scales));
        value = codes;
      }
      SPOOL_RETURN_IF_ERROR(add(target.variable, CastWithinRange(value, target.variable.dtype(), Quoted(name))));
    }
    return assignments;
  }

 private:
  struct Target {
    Variable variable;
    // Their names before renaming.
    std::vector<std::string> sources;
    // Defined if the variable is to get the codes of a floating source.
    Variable scales;
  };

  const Sources& sources_;
  std::map<const AbstractTensorHandle*, Target> targets_;
  std::vector<std::string> faults_;
  nn::LoadReport report_;
};

}  // namespace

Sources SourcesOf(const TensorFile& file, bool map) {
  Sources sources;
  const auto shared = std::make_shared<const TensorFile>(file);
  const auto add = [&](const std::string& name, const absl::StatusOr<TensorSpec>& spec) {
    sources[name] = {spec, [shared, name, spec, map]() -> absl::StatusOr<Tensor> {
                       const std::shared_ptr<const void> pages = map && spec.ok() ? shared->Map(name) : nullptr;
                       if (pages == nullptr) return shared->Read(name);
                       return BorrowElements(spec->dtype, pages.get(), {}, spec->shape, {.owner = pages});
                     }};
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
                                            const nn::LoadOptions& options, const ScalesOfWeights& scales) {
  // A layer that was given bad sizes has no variables to load into.
  for (const auto& [name, variable] : variables) SPOOL_RETURN_IF_ERROR(variable.status());
  return Pairing(holder, variables, sources, options, scales).Read(subject);
}

}  // namespace spool::internal
