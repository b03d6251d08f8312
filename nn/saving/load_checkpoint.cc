#include <spool/abstract/execution/public_call.h>
#include <spool/abstract/placement.h>
#include <spool/devices/collectives.h>
#include <spool/devices/ranks/ranks.h>
#include <spool/io/formats/stored_tensor.h>
#include <spool/nn/optimizers/shards.h>
#include <spool/nn/saving/checkpoint_format.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>

#include <absl/strings/str_format.h>

#include <algorithm>

namespace spool {
namespace internal::checkpoint {
namespace {

constexpr const char* kFunction = "LoadCheckpoint";

// What rank 0 has for an entry.
enum Form : int64_t { kNothing, kZeros, kOneForAll, kRowForEach };

struct Loaded {
  std::vector<int64_t> forms;
  std::vector<Tensor> values;
};

// The key of a stream for `rank`, from the `key` of another rank's.
Tensor BranchedKey(const Tensor& key, int64_t rank) {
  Generator mixer(0);
  const absl::Status seeded = mixer.state().Assign(key + Constant<int64_t>({0, rank << 40}));
  if (!seeded.ok()) return MakeTensor<ErrorHandle>(seeded, /*seen=*/false);
  return Concat({RandomInteger({1}, INT64_MIN, INT64_MAX, mixer), Zeros({1}, DType::kI64)});
}

// Rank 0's part: reads and checks the file, and assigns nothing.
class Reader {
 public:
  // `differ_now` says which generators have another seed on each running rank.
  Reader(const std::string& path, const std::vector<Entry>& entries, int64_t ranks, const std::vector<bool>& differ_now,
         Loaded& loaded)
      : path_(path), entries_(entries), ranks_(ranks), differ_now_(differ_now), loaded_(loaded) {}

  absl::Status Run() {
    SPOOL_RETURN_IF_ERROR(Open());
    const absl::StatusOr<double> saved_ranks = TakeNumber(kRanks, 0);
    SPOOL_RETURN_IF_ERROR(saved_ranks.status());
    std::vector<nn::NamedVariable> wanted;
    Sources rows;
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      SPOOL_RETURN_IF_ERROR(entry.variable.status());
      if (entry.role.kind == StateRole::kSize || entry.role.kind == StateRole::kOption) {
        SPOOL_RETURN_IF_ERROR(CompareSetting(entry));
      } else if (entry.role.kind == StateRole::kSlot && !sources_.contains(entry.key)) {
        loaded_.forms[i] = kZeros;
      } else {
        wanted.push_back({entry.key, entry.variable});
        if (entry.role.shards == 1) rows.insert(sources_.extract(entry.key + kRanks));
      }
    }
    const absl::StatusOr<Assignments> read =
        ReadAssignments(NamingFile(kFunction, path_), "the run", wanted, sources_, {});
    SPOOL_RETURN_IF_ERROR(read.status());
    SPOOL_RETURN_IF_ERROR(misfit_.ok() ? misfit_ : Refuse(misfit_));
    for (size_t i = 0; i < read->values.size(); ++i)
      values_.emplace(read->variables[i].cell().handle(), read->values[i]);

    for (size_t i = 0; i < entries_.size(); ++i) {
      const auto value = values_.find(entries_[i].variable.cell().handle());
      if (value == values_.end()) continue;
      loaded_.forms[i] = kOneForAll;
      loaded_.values[i] = value->second;
      const auto own = rows.find(entries_[i].key + kRanks);
      const bool branches = differ_now_[i] && *saved_ranks != static_cast<double>(ranks_);
      if (ranks_ > 1 && (own != rows.end() || branches))
        SPOOL_RETURN_IF_ERROR(MakeRows(i, own != rows.end() ? &own->second : nullptr));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Refuse(const absl::Status& why) const { return ReportAbout(kFunction, path_, why); }
  absl::Status Damaged(const std::string& what) const {
    return Refuse(absl::DataLossError("the file is damaged: " + what));
  }

  absl::Status Open() {
    const absl::StatusOr<TensorFile> file = TensorFile::Open(path_);
    SPOOL_RETURN_IF_ERROR(file.status());
    const auto version = file->metadata().find(kVersionKey);
    if (version == file->metadata().end())
      return Refuse(Invalid("this is no checkpoint; nn::Load reads plain weights"));
    sources_ = SourcesOf(*file);
    if (version->second == kVersion) return AddChecksums(file->metadata());
    if (version->second != "1") {
      return Refuse(
          absl::UnimplementedError(Text("it is of version ", Quoted(version->second),
                                        ", and this Spool reads versions up to ", kVersion, "; use a newer Spool")));
    }
    MigrateFromVersion1(entries_, sources_);
    return absl::OkStatus();
  }

  absl::Status AddChecksums(const Metadata& metadata) {
    for (const auto& [key, checksum] : metadata) {
      if (!key.starts_with(kChecksumPrefix) || sources_.contains(key.substr(kChecksumPrefix.size()))) continue;
      return Damaged(Quoted(key.substr(kChecksumPrefix.size())) + " is gone");
    }
    for (auto& [name, source] : sources_) {
      const auto checksum = metadata.find(Text(kChecksumPrefix, name));
      if (checksum == metadata.end()) return Damaged(Quoted(name) + " has no checksum");
      source.read = [this, name = name, wanted = checksum->second,
                     read = std::move(source.read)]() -> absl::StatusOr<Tensor> {
        absl::StatusOr<Tensor> tensor = read();
        SPOOL_RETURN_IF_ERROR(tensor.status());
        const absl::StatusOr<uint32_t> found = ChecksumOf(*tensor);
        SPOOL_RETURN_IF_ERROR(Refuse(found.status()));
        if (Text(*found) != wanted) return Damaged(Quoted(name) + " does not match its checksum");
        return tensor;
      };
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> TakeNumber(const std::string& key, double if_absent) {
    const auto source = sources_.extract(key);
    if (source.empty()) return if_absent;
    const DeviceScope on_host(Device::Cpu());
    const absl::StatusOr<Tensor> number = source.mapped().read();
    return number.ok() ? number->Item<double>() : number.status();
  }

  absl::Status CompareSetting(const Entry& entry) {
    const absl::StatusOr<double> now = entry.variable.cell().Item<double>();
    SPOOL_RETURN_IF_ERROR(now.status());
    const absl::StatusOr<double> saved = TakeNumber(entry.key, *now);
    if (!saved.ok() || *saved == *now) return saved.status();
    if (entry.role.kind == StateRole::kOption) {
      values_[entry.role.subject.cell().handle()] = entry.variable;
    } else {
      // Names that are missing or extra say more, so this waits for them.
      misfit_.Update(Invalid(Quoted(entry.key), " is ", absl::StrFormat("%.0f", *saved), ", but the run has ",
                             absl::StrFormat("%.0f", *now)));
    }
    return absl::OkStatus();
  }

  // Gives entry `i` a row for each running rank, from those of the `saved` ranks, or else from its one value.
  absl::Status MakeRows(size_t i, const Source* saved) {
    const Entry& entry = entries_[i];
    const DeviceScope on_host(Device::Cpu());
    const absl::StatusOr<Tensor> old =
        saved != nullptr ? saved->read() : Unsqueeze(ToDevice(loaded_.values[i], Device::Cpu()), 0);
    SPOOL_RETURN_IF_ERROR(old.status());
    if (old->dim(0) == 0 || !Fits({old->dtype(), old->shape().From(1)}, entry.variable.spec())) {
      return Refuse(Invalid(Quoted(entry.key + kRanks), " is ", *old, ", but the run has ", entry.variable.spec()));
    }
    const Tensor converted = CastWithinRange(*old, entry.variable.dtype(), Quoted(entry.key));
    TensorList rows;
    for (int64_t rank = 0; rank < ranks_; ++rank) {
      const Tensor row = Select(converted, 0, rank % old->dim(0));
      rows.push_back(rank >= old->dim(0) && entry.role.kind == StateRole::kGenerator ? BranchedKey(row, rank) : row);
    }
    loaded_.forms[i] = kRowForEach;
    loaded_.values[i] = ToDevice(Stack(rows), entry.variable.device());
    return loaded_.values[i].status();
  }

  const std::string& path_;
  const std::vector<Entry>& entries_;
  int64_t ranks_;
  const std::vector<bool>& differ_now_;
  Loaded& loaded_;
  Sources sources_;
  absl::Status misfit_;
  // By the cells of the variables.
  std::map<const AbstractTensorHandle*, Tensor> values_;
};

// The entries as a file has them: a sharded slot is whole, on the host.
std::vector<Entry> Unsharded(std::vector<Entry> entries) {
  const DeviceScope on_host(Device::Cpu());
  for (Entry& entry : entries) {
    if (entry.role.shards > 1) entry.variable = Variable(Zeros(entry.role.subject.shape(), entry.variable.dtype()));
  }
  return entries;
}

// Gives every rank its part of what rank 0 has loaded.
absl::Status Distribute(const std::vector<Entry>& entries, Loaded loaded, const Communicator& ranks) {
  // On a parallel device, the program speaks for all the ranks.
  const bool sends = ranks.size() > 1 && !ranks.ranks()->home();
  if (sends) {
    const DeviceScope on_host(Device::Cpu());
    SPOOL_RETURN_IF_ERROR(Broadcast(Constant<int64_t>(loaded.forms), ranks).CopyTo(absl::MakeSpan(loaded.forms)));
  }
  std::vector<Variable> variables;
  TensorList values;
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t form = loaded.forms[i];
    if (form == kNothing) continue;
    const Variable& variable = variables.emplace_back(entries[i].variable);
    const TensorDeviceScope placed(variable.cell());
    Tensor value = std::move(loaded.values[i]);
    const bool to_shard = entries[i].role.shards > 1 && form == kOneForAll;
    const Shape& shape = to_shard ? entries[i].role.subject.shape() : variable.shape();
    if (!value.defined())
      value = Zeros(form == kRowForEach ? Shape(ranks.size()).Then(shape) : shape, variable.dtype());
    value = ToDevice(value, variable.device());
    if (sends && form != kZeros) value = Broadcast(value, ranks);
    if (to_shard) value = OwnShard(value, ranks);
    if (form == kRowForEach)
      value = Take(value, HasParts(value, ranks) ? ranks.ranks()->RankTensor() : Scalar<int64_t>(ranks.rank()));
    values.push_back(std::move(value));
  }
  return AssignAll(variables, values);
}

absl::Status LoadRun(const nn::RunState& state, const std::string& path, const Communicator& ranks) {
  const PublicCall call(kFunction);
  const absl::StatusOr<std::vector<Entry>> entries = EntriesOf(state, ranks);
  SPOOL_RETURN_IF_ERROR(ReportAbout(kFunction, path, entries.status()));
  TensorList seeds;
  for (const Entry& entry : *entries)
    seeds.push_back(entry.role.kind == StateRole::kGenerator ? Select(entry.variable, 0, 0) : Tensor());
  const absl::StatusOr<std::vector<bool>> differ_now = WhichDiffer(seeds, ranks);
  SPOOL_RETURN_IF_ERROR(differ_now.status());

  Loaded loaded{std::vector<int64_t>(entries->size(), kNothing), std::vector<Tensor>(entries->size())};
  const absl::Status read =
      ranks.rank() == 0 ? Reader(path, Unsharded(*entries), ranks.size(), *differ_now, loaded).Run() : absl::OkStatus();
  SPOOL_RETURN_IF_ERROR(StatusOfFirstRank(read, ranks));
  return Distribute(*entries, std::move(loaded), ranks);
}

}  // namespace
}  // namespace internal::checkpoint

absl::Status nn::LoadCheckpoint(const RunState& state, const std::string& path, const Communicator& ranks) {
  return internal::checkpoint::LoadRun(state, path, ranks);
}

}  // namespace spool
