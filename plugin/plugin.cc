#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/op_call.h>
#include <spool/base/platform/dynamic_library.h>
#include <spool/base/platform/native_path.h>
#include <spool/graph/graph_ops.h>
#include <spool/graph/passes.h>
#include <spool/io/file_systems/file.h>
#include <spool/ops/op_list.h>
#include <spool/plugin/adapters.h>
#include <spool/plugin/plugin.h>

#include <algorithm>
#include <mutex>

namespace spool {

using internal::Invalid;
using internal::Prefixed;
using internal::Quoted;
using internal::Text;

// Checks all that a plugin offers, and only then adds any of it.
class PluginLoader {
 public:
  static absl::StatusOr<Plugin> Add(const SpoolPlugin* offered) {
    // No other thread may take a name between the check and the adding.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    PluginLoader loader;
    SPOOL_RETURN_IF_ERROR(loader.Take(internal::Completed(offered)));
    SPOOL_RETURN_IF_ERROR(internal::RegisterFileSystems(loader.file_systems_));
    for (std::shared_ptr<const OpDef>& op : loader.ops_) internal::AddNamedOp(std::move(op));
    for (internal::DevicePass& pass : loader.passes_) internal::AddDevicePass(std::move(pass));
    return std::move(loader.plugin_);
  }

 private:
  absl::Status Take(const SpoolPlugin& offered) {
    if (offered.abi_version > SPOOL_ABI_VERSION) {
      return absl::FailedPreconditionError(Text("it is built for version ", offered.abi_version,
                                                " of the ABI, and this Spool has version ", SPOOL_ABI_VERSION,
                                                "; use a newer Spool"));
    }
    if (offered.abi_version < 1 || offered.name == nullptr)
      return Invalid("its SpoolPlugin needs a struct_size, an abi_version and a name");
    plugin_.name_ = offered.name;
    SPOOL_RETURN_IF_ERROR(TakeEach("op", offered.ops, offered.num_ops, &SpoolOp::name, plugin_.ops_));
    SPOOL_RETURN_IF_ERROR(TakeEach("pass", offered.passes, offered.num_passes, &SpoolPass::name, plugin_.passes_));
    return TakeEach("scheme", offered.file_systems, offered.num_file_systems, &SpoolFileSystem::scheme,
                    plugin_.schemes_);
  }

  template <class Part>
  absl::Status TakeEach(const char* kind, const Part* const* parts, int64_t count, const char* Part::*name,
                        std::vector<std::string>& names) {
    if (count < 0 || (count > 0 && parts == nullptr)) return Invalid("its list of each ", kind, " is missing");
    for (int64_t i = 0; i < count; ++i) {
      const Part part = internal::Completed(parts[i]);
      if (part.*name == nullptr) return Invalid(kind, " ", i, " needs a struct_size and a name");
      const absl::Status status = std::ranges::count(names, part.*name) > 0 ? NameTaken() : Take(part);
      if (!status.ok()) return Prefixed(Text("the ", kind, " ", Quoted(part.*name)), status);
      names.emplace_back(part.*name);
    }
    return absl::OkStatus();
  }

  static absl::Status NameTaken() { return absl::AlreadyExistsError("the name is taken"); }

  absl::Status Take(const SpoolOp& op) {
    if (internal::FindGraphOp(op.name) != nullptr || DefaultContext().FindFunction(op.name) != nullptr)
      return NameTaken();
    return Keep(internal::AdaptOp(op), ops_);
  }

  absl::Status Take(const SpoolPass& pass) {
    if (std::ranges::count(internal::DevicePasses(), pass.name, &internal::DevicePass::name) > 0) return NameTaken();
    return Keep(internal::AdaptPass(pass), passes_);
  }

  absl::Status Take(const SpoolFileSystem& files) { return Keep(internal::AdaptFileSystem(files), file_systems_); }

  template <class T>
  static absl::Status Keep(absl::StatusOr<T> adapted, std::vector<T>& list) {
    if (!adapted.ok()) return adapted.status();
    list.push_back(*std::move(adapted));
    return absl::OkStatus();
  }

  Plugin plugin_;
  std::vector<std::shared_ptr<const OpDef>> ops_;
  std::vector<internal::DevicePass> passes_;
  std::vector<internal::NamedFileSystem> file_systems_;
};

static absl::StatusOr<Plugin> LoadFromFile(const std::string& path) {
  if (path.find('\0') != std::string::npos) return Invalid("the path contains a zero byte");
  // Without a slash, the system would search its own folders.
  const std::string file = path.find_first_of(internal::kPathSeparators) == std::string::npos ? "./" + path : path;
  if (!internal::SchemeOf(path).empty()) return Invalid("a plugin must be a local file, given by its plain path");
  SPOOL_RETURN_IF_ERROR(internal::InputFile::Open(file).status());
  const absl::StatusOr<internal::DynamicLibrary> library = internal::DynamicLibrary::Open(file);
  SPOOL_RETURN_IF_ERROR(library.status());
  const auto* offered = static_cast<const SpoolPlugin*>(library->Find("spool_plugin"));
  absl::StatusOr<Plugin> plugin =
      offered != nullptr ? PluginLoader::Add(offered) : Invalid("it does not export the symbol spool_plugin");
  if (!plugin.ok()) library->Close();
  return plugin;
}

absl::StatusOr<Plugin> LoadPlugin(const std::string& path) {
  absl::StatusOr<Plugin> plugin = LoadFromFile(path);
  SPOOL_RETURN_IF_ERROR(internal::ReportAbout("LoadPlugin", path, plugin.status()));
  return plugin;
}

absl::StatusOr<Plugin> AddPlugin(const SpoolPlugin& plugin) {
  absl::StatusOr<Plugin> added = PluginLoader::Add(&plugin);
  if (!added.ok()) return ReportError(Prefixed("AddPlugin", added.status()));
  return added;
}

Tensor Plugin::Run(std::string_view op, absl::Span<const Tensor> inputs, const NamedAttrs& attrs) const {
  Tensor output;
  Run(op, inputs, attrs, {&output, 1});
  return output;
}

void Plugin::Run(std::string_view op, absl::Span<const Tensor> inputs, const NamedAttrs& attrs,
                 absl::Span<Tensor> outputs) const {
  const auto fail = [&](const absl::Status& error) {
    std::ranges::fill(outputs, internal::PublicCall("Plugin::Run").Fail(error));
  };
  if (std::ranges::count(ops_, op) == 0)
    return fail(absl::NotFoundError(Text(Quoted(name_), " has no op ", Quoted(op))));
  const OpDef& def = *ops::Find(op);
  std::vector<Attribute> keyed;
  for (const auto& [name, value] : attrs) {
    if (const absl::Status status = internal::AddAttribute(def, name, value, keyed); !status.ok()) return fail(status);
  }
  OpCall(def).AddAll(inputs).SetAll(Attrs(keyed)).Run(outputs);
}

}  // namespace spool
