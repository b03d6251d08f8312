#include <spool/abstract/error.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/libraries/nvrtc.h>
#include <spool/backends/cuda/program/fuser.h>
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
  return sizeof(FoldParams) + kernel.num_inputs * sizeof(View) + kernel.outputs.size() * sizeof(void*);
}

}  // namespace

class Fuser::Function final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"FusedLoop"};

  Function(Fuser& fuser, const KernelDescription& description, FunctionPtr op_by_op)
      : AbstractFunction(kKind, op_by_op->name(), op_by_op->num_inputs(), op_by_op->num_outputs()),
        fuser_(fuser),
        description_(description),
        kernel_(fuser.cache_.emplace(SourceOf(description), nullptr).first),
        op_by_op_(std::move(op_by_op)) {}

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    TensorList copies(inputs.begin(), inputs.end());
    RunTaking(absl::MakeSpan(copies), outputs);
  }

  void RunTaking(absl::Span<Tensor> inputs, absl::Span<Tensor> outputs) const override {
    if (!Ready() || std::ranges::any_of(inputs, CarriesError)) return op_by_op_->CallTaking(inputs, outputs);
    Job job(fuser_.gpu_);
    for (const Tensor& input : inputs) {
      if (const Tensor earlier = job.DependOn(input); earlier.defined())
        return std::fill(outputs.begin(), outputs.end(), earlier);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<KernelDescription::Reduction>& reduction = description_.reduction;
      const TensorSpec spec = reduction.has_value()
                                  ? reduction->result
                                  : TensorSpec{description_.dtypes[description_.outputs[i]], description_.shape};
      const Tensor* spare = std::ranges::find_if(inputs, [&](const Tensor& input) { return IsSpare(input, spec); });
      outputs[i] = spare != inputs.end() && !reduction.has_value() ? *spare : job.Allocate(spec);
      if (job.ok()) cast<CudaHandle>(outputs[i].handle())->set_pending_checks(job.pending_checks());
    }
    if (job.ok()) Launch(job, inputs, outputs);
    if (!job.ok()) std::ranges::fill(outputs, ErrorTensor(Prefixed("Compile", job.status())));
  }

  bool Ready() const {
    const Gpu::Lock lock(fuser_.gpu_);
    if (kernel_->second != nullptr || fuser_.gpu_.capture() != nullptr) return kernel_->second != nullptr;
    if (std::exchange(has_run_, true)) {
      fuser_.CompileWaiting();
    } else if (std::ranges::count(fuser_.waiting_, kernel_) == 0) {
      fuser_.waiting_.push_back(kernel_);
    }
    return kernel_->second != nullptr;
  }

  void Launch(Job& job, absl::Span<const Tensor> inputs, absl::Span<const Tensor> outputs) const {
    const Shape& shape = description_.shape;
    PooledVector<char> params(ParamBytes(description_));
    char* next = params.data();
    const auto add = [&](const auto& field) {
      next = std::copy_n(reinterpret_cast<const char*>(&field), sizeof(field), next);
    };
    const auto add_inputs = [&](const Axes& order) {
      for (const Tensor& input : inputs) add(View(Array(input).Broadcast(shape).Permuted(order)));
    };

    if (const std::optional<KernelDescription::Reduction>& reduction = description_.reduction) {
      const auto first_pass = [&](const Job::Grid& grid, const FoldParams& fold) {
        add(fold);
        add_inputs(FoldOrder(shape.size(), reduction->axes));
        job.LaunchEntry(kernel_->second, grid, params.data());
      };
      return Reduce(job, *reduction->op, Array(nullptr, {description_.dtypes.back(), shape}), reduction->axes,
                    Array(outputs[0]), first_pass);
    }
    add(shape.Product());
    add_inputs(Axes::Iota(shape.size()));
    for (const Tensor& output : outputs) add(Array(output).data);
    job.LaunchEntry(kernel_->second, Job::Threads(shape.Product()), params.data());
  }

  Fuser& fuser_;
  KernelDescription description_;
  Cache::iterator kernel_;
  FunctionPtr op_by_op_;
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
    absl::StrAppend(&source, "extern \"C\" __global__ void ", names.back(), kernel->first);
  }
  const absl::StatusOr<std::vector<const void*>> entries = CompileKernels(gpu_.ordinal(), source, names);
  status_.Update(entries.status());
  for (size_t i = 0; i < kernels.size() && entries.ok(); ++i) kernels[i]->second = (*entries)[i];
}

}  // namespace spool::internal::cuda
