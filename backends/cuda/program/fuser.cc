#include <spool/abstract/error.h>
#include <spool/backends/cuda/launchers/axis.h>
#include <spool/backends/cuda/libraries/nvrtc.h>
#include <spool/backends/cuda/program/fuser.h>
#include <spool/backends/cuda/program/job_function.h>
#include <spool/backends/cuda/program/source.h>

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>

namespace spool::internal::cuda {
namespace {

// What a kernel can take is 32,764 bytes.
constexpr size_t kMaxParamBytes = 32'000;

// Enough for a ChainParams or a FoldedChainParams, in kernels/fused.cuh.
size_t ParamBytes(const KernelDescription& kernel) {
  return sizeof(FoldParams) + (kernel.num_inputs + kernel.outputs.size()) * sizeof(View);
}

// A loop this long fills a GPU even in packs. Run op by op, it would take much memory for its inner values.
bool IsLong(const KernelDescription& kernel) { return kernel.shape.Product() >= 1 << 18; }

// The packs of a wider one would not fit in a thread's registers.
bool TakesPacks(const KernelDescription& kernel) {
  return IsLong(kernel) && kernel.num_inputs + kernel.outputs.size() <= 16 && kernel.steps.size() <= 128;
}

// Packs start at the multiples of `pitch`, and at every kPack after those.
Specialisation::Access AccessTo(const View& view, int64_t pitch) {
  using enum Specialisation::Access;
  if (view.data == nullptr) return kScalar;
  const bool aligned = reinterpret_cast<uintptr_t>(view.data) % 16 == 0 && pitch % kPack == 0;
  return view.axes == 1 && view.strides[0] == 1 && aligned ? kDense : kStrided;
}

}  // namespace

class Fuser::Function final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"FusedLoop"};

  Function(Fuser& fuser, const KernelDescription& description, FunctionPtr op_by_op)
      : AbstractFunction(kKind, op_by_op->name(), op_by_op->num_inputs(), op_by_op->num_outputs()),
        fuser_(fuser),
        description_(description),
        op_by_op_(std::move(op_by_op)) {}

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    TensorList copies(inputs.begin(), inputs.end());
    RunTaking(absl::MakeSpan(copies), outputs);
  }

  void RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    const Gpu::Lock lock(fuser_.gpu_);
    bool compiled = true;
    if (!IsLong(description_) && !std::exchange(has_run_, true)) compiled = Find({}, /*now=*/false) != nullptr;
    if (compiled)
      RunJob(
          fuser_.gpu_, [&](Job& job) { compiled = Launch(job, inputs, outputs); }, inputs, outputs);
    if (!compiled) op_by_op_->CallTaking(inputs, outputs);
  }

  // Null unless it is compiled. If not `now`, that is left for later.
  const void* Find(const Specialisation& specialisation, bool now) const {
    const auto [variant, is_new] = variants_.try_emplace(specialisation);
    if (is_new) {
      const auto [kernel, is_first] = fuser_.cache_.emplace(SourceOf(description_, specialisation), nullptr);
      variant->second = kernel;
      if (is_first) fuser_.waiting_.push_back(kernel);
    }
    if (variant->second->second == nullptr && now) fuser_.CompileWaiting();
    return variant->second->second;
  }

  // False, with no outputs, if there is no kernel.
  bool Launch(Job& job, absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
    const Shape& shape = description_.shape;
    const std::optional<KernelDescription::Reduction>& reduction = description_.reduction;
    const PooledVector<Array> arrays(inputs.begin(), inputs.end());
    const Axes order = OrderOf(arrays, shape);
    std::optional<Fold> fold;
    if (reduction.has_value()) fold.emplace(job, shape, order, reduction->axes);

    PooledVector<View> views;
    Specialisation specialisation{.small = IsSmall(Array(nullptr, {DType::kBool, shape})) &&
                                           std::ranges::all_of(arrays, IsSmall)};
    for (const Array& array : arrays) {
      views.push_back(fold.has_value() ? fold->Terms(array) : array.Broadcast(shape).Permuted(order));
      const Lines lines = fold.has_value() ? fold->teams().lines : Lines{1, 0, 1};
      const int64_t pitch = lines.inner > 1 ? lines.inner : (lines.count > 1 ? lines.size : 0);
      if (TakesPacks(description_)) specialisation.packed.push_back(AccessTo(views.back(), pitch));
    }
    const void* const entry = Find(specialisation, /*now=*/true);
    if (entry == nullptr) return false;

    PooledVector<char> params;
    const auto launch = [&](const auto& head, const Job::Grid& grid) {
      params.resize(sizeof(head) + views.size() * sizeof(View));
      std::memcpy(params.data(), &head, sizeof(head));
      std::memcpy(params.data() + sizeof(head), views.data(), views.size() * sizeof(View));
      job.LaunchEntry(entry, grid, params.data());
    };
    if (fold.has_value()) {
      outputs[0] = job.Allocate(reduction->result);
      const FoldParams head = ParamsOfReduction(*fold, *reduction->op, Array(outputs[0]));
      launch(head, fold->grid());
      fold->Merge(FoldKernels(head.op, description_.dtypes.back()), head);
      return true;
    }
    const Dims strides = StridesIn(shape, order);
    for (size_t i = 0; i < outputs.size() && job.ok(); ++i) {
      const TensorSpec spec{description_.dtypes[description_.outputs[i]], shape};
      const Tensor* spare = std::ranges::find_if(inputs, [&](const Tensor& input) {
        return Job::IsSpare(input, spec, strides) && AlignmentOf(Array(input)) >= 16;
      });
      outputs[i] = spare != inputs.end() ? *spare : job.Allocate(spec, strides);
      if (job.ok()) views.push_back(Array(outputs[i]).Permuted(order));
    }
    launch(shape.Product(), TakesPacks(description_) ? Job::Packs(shape.Product()) : Job::Threads(shape.Product()));
    return true;
  }

  Fuser& fuser_;
  KernelDescription description_;
  FunctionPtr op_by_op_;
  // Both under the GPU's lock.
  mutable std::map<Specialisation, Cache::iterator> variants_;
  mutable bool has_run_ = false;
};

FunctionPtr Fuser::Fuse(const KernelDescription& kernel, FunctionPtr op_by_op) {
  if (ParamBytes(kernel) > kMaxParamBytes) return op_by_op;
  const Gpu::Lock lock(gpu_);
  return std::make_shared<const Function>(*this, kernel, std::move(op_by_op));
}

void Fuser::CompileWaiting() {
  const std::vector<Cache::iterator> kernels = std::exchange(waiting_, {});
  if (kernels.empty()) return;
  std::string source = "#include <spool/backends/cuda/kernels/fused.cuh>\nusing namespace spool::internal::cuda;\n";
  std::vector<std::string> names;
  for (const Cache::iterator kernel : kernels) {
    names.push_back(absl::StrCat("Chain", names.size()));
    absl::StrAppend(&source, "extern \"C\" __global__ void __launch_bounds__(kBlock, 1) ", names.back(), kernel->first);
  }
  const absl::StatusOr<std::vector<const void*>> entries = CompileKernels(gpu_.ordinal(), source, names);
  status_.Update(entries.status());
  for (size_t i = 0; i < kernels.size() && entries.ok(); ++i) kernels[i]->second = (*entries)[i];
}

}  // namespace spool::internal::cuda
