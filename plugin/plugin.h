// Loads ops, graph passes and file systems that were built apart from the program. plugin/abi.h is their side.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/abstract/tensor.h>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct SpoolPlugin;

namespace spool {

// What a plugin has added. Those stay for as long as the process, whatever becomes of this.
class Plugin {
 public:
  // The attributes of an op, by their names.
  using NamedAttrs = std::vector<std::pair<std::string, AttrValue>>;

  // The name that the plugin gives itself.
  const std::string& name() const { return name_; }
  // The names of what it has added.
  const std::vector<std::string>& ops() const { return ops_; }
  const std::vector<std::string>& passes() const { return passes_; }
  const std::vector<std::string>& schemes() const { return schemes_; }

  // Runs one of its ops, in the current context:  plugin.Run("Snake", {x}, {{"frequency", 2.0}})
  Tensor Run(std::string_view op, absl::Span<const Tensor> inputs, const NamedAttrs& attrs = {}) const;
  // The same, for an op with several results.
  void Run(std::string_view op, absl::Span<const Tensor> inputs, const NamedAttrs& attrs,
           absl::Span<Tensor> outputs) const;

 private:
  friend class PluginLoader;

  std::string name_;
  std::vector<std::string> ops_;
  std::vector<std::string> passes_;
  std::vector<std::string> schemes_;
};

// Loads the shared library at the local `path`, which can then do whatever the program can. Nothing is added if it
// lacks the symbol or a callback, is for a newer ABI, or uses a name that is taken.
absl::StatusOr<Plugin> LoadPlugin(const std::string& path);

// The same for a plugin that is linked in.
absl::StatusOr<Plugin> AddPlugin(const SpoolPlugin& plugin);

}  // namespace spool
