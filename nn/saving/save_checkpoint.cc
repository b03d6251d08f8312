#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/strided_handle.h>
#include <spool/devices/collectives.h>
#include <spool/devices/custom_device.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/nn/saving/checkpoint_format.h>
#include <spool/ops/cast.h>
#include <spool/ops/layout.h>
#include <spool/ops/slice.h>

#include <algorithm>

namespace spool {
namespace internal::checkpoint {
namespace {

bool IsAllZeros(Tensor x) {
  // One element stands for a broadcast, which is what the slots of a frozen parameter are.
  const auto* array = dyn_cast<StridedHandle>(x.handle());
  const Dims strides = array != nullptr ? array->strides() : Dims();
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0) x = Slice(x, axis, 0, 1);
  }
  return WriteElements(x,
                       [](std::string_view bytes) {
                         return bytes.find_first_not_of('\0') == std::string_view::npos ? absl::OkStatus()
                                                                                        : absl::CancelledError();
                       })
      .ok();
}

// [ranks, ...], on the host.
Tensor RowForEachRank(const Tensor& value, const Communicator& ranks) {
  if (!HasParts(value, ranks)) return AllGather(Unsqueeze(ToDevice(value, Device::Cpu()), 0), ranks);
  std::vector<Tensor> parts = Unpack(value);
  for (Tensor& part : parts) part = ToDevice(part, Device::Cpu());
  return Stack(parts);
}

// Every rank takes part, but only the tensors of rank 0 are saved.
absl::StatusOr<TensorMap> Collect(const std::vector<Entry>& entries, const Communicator& ranks) {
  std::vector<Variable> variables;
  variables.reserve(entries.size());
  for (const Entry& entry : entries) variables.push_back(entry.variable);
  TensorList values = Snapshot(variables);
  TensorList own(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const StateRole::Kind kind = entries[i].role.kind;
    if (kind == StateRole::kBuffer || kind == StateRole::kStatistic || kind == StateRole::kGenerator)
      own[i] = values[i];
  }
  const absl::StatusOr<std::vector<bool>> differs = WhichDiffer(own, ranks);
  SPOOL_RETURN_IF_ERROR(differs.status());

  TensorMap tensors = {{kRanks, Immediate(ranks.size(), DType::kI64)}};
  for (size_t i = 0; i < values.size(); ++i) {
    if ((*differs)[i]) tensors[entries[i].key + kRanks] = RowForEachRank(values[i], ranks);
    if (entries[i].role.shards > 1) {
      // The slots are joined one at a time, and only rank 0 keeps them, on its host.
      if (!HasParts(values[i], ranks)) values[i] = ToDevice(values[i], Device::Cpu());
      JoinShards({&values[i], 1}, {entries[i].role.subject.shape()}, ranks);
      SPOOL_RETURN_IF_ERROR(values[i].status());
    }
    if (ranks.rank() != 0) {
      values[i] = {};
      continue;
    }
    const Tensor first = HasParts(values[i], ranks) ? Unpack(values[i])[0] : values[i];
    if (entries[i].role.kind != StateRole::kSlot || !IsAllZeros(first)) tensors[entries[i].key] = first;
  }
  return tensors;
}

absl::Status Write(const TensorMap& tensors, const std::string& path) {
  Metadata metadata = {{"format", "pt"}, {kVersionKey, kVersion}};
  for (const auto& [name, tensor] : tensors) {
    const absl::StatusOr<uint32_t> checksum = ChecksumOf(tensor);
    if (!checksum.ok()) return ReportAbout("SaveCheckpoint", path, Prefixed(Quoted(name), checksum.status()));
    metadata[Text(kChecksumPrefix, name)] = Text(*checksum);
  }
  return SaveSafetensors(tensors, path, {.metadata = std::move(metadata)});
}

absl::Status SaveRun(const nn::RunState& state, const std::string& path, const Communicator& ranks) {
  const PublicCall call("SaveCheckpoint");
  const absl::StatusOr<std::vector<Entry>> entries = EntriesOf(state, ranks);
  SPOOL_RETURN_IF_ERROR(ReportAbout("SaveCheckpoint", path, entries.status()));
  const absl::StatusOr<TensorMap> tensors = Collect(*entries, ranks);
  SPOOL_RETURN_IF_ERROR(tensors.status());
  return StatusOfFirstRank(ranks.rank() == 0 ? Write(*tensors, path) : absl::OkStatus(), ranks);
}

}  // namespace
}  // namespace internal::checkpoint

absl::Status nn::SaveCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks) {
  return internal::checkpoint::SaveRun(state, path, ranks);
}

}  // namespace spool
