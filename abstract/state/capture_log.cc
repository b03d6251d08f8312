#include <spool/abstract/state/capture_log.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/abstract/tensors/future_handle.h>

#include <algorithm>
#include <mutex>

namespace spool::internal {
namespace {

// Keeps a captured tensor alive for its aliases.
class KeeperHandle final : public AbstractTensorHandle {
 public:
  static constexpr Kind kKind{"KeeperHandle"};

  explicit KeeperHandle(std::shared_ptr<const Tensor> kept)
      : AbstractTensorHandle(kKind, {}, {}), kept_(std::move(kept)) {}

  absl::Status CopyToHost(void*) const override { return absl::InternalError("this tensor only keeps another alive"); }

 private:
  std::shared_ptr<const Tensor> kept_;
};

// The one reference to `tensor` that all logs share.
std::shared_ptr<const Tensor> SharedReference(const Tensor& tensor) {
  struct Registry {
    std::mutex mutex;
    std::map<const AbstractTensorHandle*, std::weak_ptr<const Tensor>> references;
  };
  // Static objects may hold graphs, so it is never destroyed.
  static auto* const registry = new Registry;
  const auto release = [](const Tensor* reference) {
    const std::unique_ptr<const Tensor> owned(reference);
    const std::lock_guard lock(registry->mutex);
    const auto found = registry->references.find(reference->handle());
    if (found != registry->references.end() && found->second.expired()) registry->references.erase(found);
  };
  const std::shared_ptr<const Tensor> fresh(new Tensor(tensor), release);
  const std::lock_guard lock(registry->mutex);
  std::weak_ptr<const Tensor>& known = registry->references[tensor.handle()];
  if (std::shared_ptr<const Tensor> shared = known.lock()) return shared;
  known = fresh;
  return fresh;
}

}  // namespace

Tensor CaptureLog::Capture(const Tensor& tensor) {
  if (const auto* cell = dyn_cast<VariableCell>(tensor.handle())) {
    variables_.push_back({cell->holders()});
    return tensor;
  }
  // A C++ number is on no device.
  if (!tensor.device()) return tensor;
  if (const auto found = aliases_.find(tensor.handle()); found != aliases_.end()) return found->second;
  std::shared_ptr<const Tensor> reference = SharedReference(tensor);
  Tensor alias = tensor.handle()->Alias(MakeTensor<KeeperHandle>(reference));
  if (!alias.defined()) return tensor;
  tensors_.push_back({std::move(reference)});
  aliases_[tensor.handle()] = aliases_[alias.handle()] = alias;
  return alias;
}

void CaptureLog::NoteRead(const Tensor& tensor) {
  const auto* cell = dyn_cast<VariableCell>(tensor.handle());
  Capture(Awaited(tensor));
  if (cell != nullptr) Capture(cell->Load());
}

void CaptureLog::Seal() {
  aliases_.clear();
  for (auto& [reference, count] : tensors_) count = reference->handle()->references();
  for (auto& [holders, count] : variables_) count = holders.use_count();
  // What the function made for itself cannot be replaced.
  std::erase_if(tensors_, [](const auto& tensor) { return tensor.count <= 1; });
  std::erase_if(variables_, [](const auto& variable) { return variable.count == 0; });
}

bool CaptureLog::StillHolds() const {
  return std::ranges::all_of(
             tensors_, [](const auto& tensor) { return tensor.pointer->handle()->references() >= tensor.count; }) &&
         std::ranges::all_of(variables_,
                             [](const auto& variable) { return variable.pointer.use_count() >= variable.count; });
}

}  // namespace spool::internal
