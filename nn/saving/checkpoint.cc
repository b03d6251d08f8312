#include <spool/abstract/execution/public_call.h>
#include <spool/base/message.h>
#include <spool/devices/collectives.h>
#include <spool/devices/custom_device.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/io/file_systems/file.h>
#include <spool/nn/checkpoint.h>
#include <spool/nn/weights.h>

namespace spool::nn {
namespace {

using internal::Invalid;
using internal::Quoted;
using internal::ReportAbout;

constexpr const char* kVersionKey = "spool_checkpoint_version";
constexpr const char* kCheckpointVersion = "1";

std::vector<NamedVariable> VariablesOf(const RunState& state) {
  std::vector<NamedVariable> variables;
  for (const RunPart& part : state) variables.insert(variables.end(), part.variables().begin(), part.variables().end());
  return variables;
}

absl::Status WriteCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks) {
  TensorMap tensors;
  for (const auto& [name, variable] : VariablesOf(state)) {
    // On a parallel device, buffers such as a BatchNorm's have another value on each component.
    const bool has_parts = ranks.ranks() != nullptr && variable.device() == ranks.ranks()->home();
    if (!tensors.emplace(name, has_parts ? Unpack(variable)[0] : variable.Read()).second)
      return ReportAbout("SaveCheckpoint", path, Invalid("two variables have the name ", Quoted(name)));
  }
  return SaveSafetensors(tensors, path, {.metadata = {{"format", "pt"}, {kVersionKey, kCheckpointVersion}}});
}

absl::Status ReadCheckpoint(const RunState& state, const std::string& path) {
  const absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  SPOOL_RETURN_IF_ERROR(file.status());
  const auto version = file->metadata().find(kVersionKey);
  if (version == file->metadata().end())
    return ReportAbout("LoadCheckpoint", path, Invalid("this is no checkpoint; nn::Load reads plain weights"));
  if (version->second != kCheckpointVersion) {
    return ReportAbout("LoadCheckpoint", path,
                       absl::UnimplementedError(internal::Text("it is of version ", Quoted(version->second),
                                                               ", and this Spool reads version ", kCheckpointVersion,
                                                               "; use a newer Spool")));
  }
  return internal::AssignFromFile(internal::NamingFile("LoadCheckpoint", path), "the run", VariablesOf(state), *file,
                                  {})
      .status();
}

}  // namespace

RunPart::RunPart(const std::string& name, ModuleRef module) : variables_(NamedVariables(module)) {
  for (NamedVariable& named : variables_) named.name = name + "." + named.name;
}

absl::Status SaveCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks) {
  return internal::StatusOfFirstRank(ranks.rank() == 0 ? WriteCheckpoint(state, path, ranks) : absl::OkStatus(), ranks);
}

absl::Status LoadCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks) {
  SPOOL_RETURN_IF_ERROR(
      internal::StatusOfFirstRank(ranks.rank() == 0 ? ReadCheckpoint(state, path) : absl::OkStatus(), ranks));
  std::vector<Variable> variables;
  for (const NamedVariable& named : VariablesOf(state)) variables.push_back(named.variable);
  const internal::PublicCall call("LoadCheckpoint");
  return internal::TakeFromFirstRank(variables, ranks);
}

}  // namespace spool::nn
