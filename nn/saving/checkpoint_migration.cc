// Version 1 named slots by the positions of their parameters, and had no checksums, sizes, options or masters.
#include <spool/base/message.h>
#include <spool/nn/saving/checkpoint_format.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/slice.h>

#include <memory>
#include <optional>

namespace spool::internal::checkpoint {
namespace {

// A tensor of `spec` that is computed from `source`.
Source Derived(Source source, const TensorSpec& spec, std::function<Tensor(const Tensor&)> derive) {
  return {spec, [source = std::move(source), derive = std::move(derive)]() -> absl::StatusOr<Tensor> {
            absl::StatusOr<Tensor> read = source.read();
            return read.ok() ? derive(*read) : read;
          }};
}

// Reads `source` at most once.
Source Cached(Source source) {
  const auto cache = std::make_shared<std::optional<absl::StatusOr<Tensor>>>();
  return {source.spec,
          [read = std::move(source.read), cache] { return cache->has_value() ? **cache : cache->emplace(read()); }};
}

}  // namespace

void MigrateFromVersion1(const std::vector<Entry>& entries, Sources& sources) {
  Sources migrated;
  // L-BFGS had one vector for all the parameters' pieces of a slot. These are how far each has been used.
  std::map<std::string, int64_t> offsets;
  const auto from_calls = [&](const Entry& entry, const std::string& owner) {
    const auto calls = sources.find(owner + "accumulated_calls");
    if (calls == sources.end() || calls->second.spec.value_or(TensorSpec()) != TensorSpec{DType::kI64, {}}) return;
    const TensorSpec& spec = entry.variable.spec();
    migrated[entry.key] =
        Derived(calls->second, spec, [dtype = spec.dtype](const Tensor& count) { return Cast(count, dtype); });
  };
  for (const Entry& entry : entries) {
    const TensorSpec spec = entry.variable.spec();
    if (entry.role.kind != StateRole::kSlot) {
      if (entry.role.kind != StateRole::kBuffer || entry.role.listed) continue;
      // Every call had the weight 1. Any other count that is new starts at zero.
      migrated[entry.key] = {spec, [spec] { return Zeros(spec.shape, spec.dtype); }};
      constexpr std::string_view kWeight = "accumulated_weight";
      if (entry.name.ends_with(kWeight)) from_calls(entry, entry.name.substr(0, entry.name.size() - kWeight.size()));
    } else if (entry.role.slot == "reached") {
      // Every call reached every parameter.
      from_calls(entry, OwnerOf(entry));
    } else if (auto own = sources.extract(entry.name); !own.empty()) {
      migrated[entry.key] = std::move(own.mapped());
    } else if (const auto flat = sources.find(OwnerOf(entry) + entry.role.slot); flat != sources.end()) {
      const auto [offset, is_first] = offsets.try_emplace(flat->first);
      if (is_first) flat->second = Cached(std::move(flat->second));
      const int64_t start = std::exchange(offset->second, offset->second + spec.shape.Product());
      migrated[entry.key] = Derived(
          flat->second, spec, [start, end = offset->second](const Tensor& all) { return Slice(all, 0, start, end); });
    } else if (entry.role.listed) {
      // Version 1 left out no slot.
      migrated[entry.key] = {absl::NotFoundError("it is missing"), {}};
    }
  }
  // A vector of another size stays, and is refused as one that is not in the run.
  for (const auto& [name, size] : offsets) {
    if (sources[name].spec.value_or(TensorSpec()) == TensorSpec{DType::kF64, size}) sources.erase(name);
  }
  sources.merge(migrated);
}

}  // namespace spool::internal::checkpoint
