#include <spool/abstract/error.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/libraries/nvrtc.h>
#include <spool/backends/cuda/program/fuser.h>

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>

namespace spool::internal::cuda {
namespace {

// What a kernel can take is 32,764 bytes.
constexpr size_t kMaxParamBytes = 32'000;

// Those of a ChainParams, in kernels/fused.cuh.
size_t ParamBytes(size_t inputs, size_t outputs) {
  return sizeof(int64_t) + inputs * sizeof(View) + outputs * sizeof(void*);
}

const char* TypeName(DType dtype) {
  switch (dtype) {
    case DType::kBool: return "bool";
    case DType::kU8: return "unsigned char";
    case DType::kI32: return "int";
    case DType::kI64: return "int64_t";
    case DType::kF32: return "float";
    default: return "double";
  }
}

// All of the kernel that follows its name.
std::string SourceOf(const ElementwiseChain& chain) {
  std::string source = absl::StrCat("(const ChainParams<", chain.num_inputs, ", ", chain.outputs.size(),
                                    "> __grid_constant__ p) {\n  SPOOL_FOR_EACH_THREAD(i, p.count) {\n");
  for (int value = 0; value < std::ssize(chain.dtypes); ++value) {
    const char* type = TypeName(chain.dtypes[value]);
    absl::StrAppend(&source, "    const ", type, " v", value, " = ");
    if (value < chain.num_inputs) {
      absl::StrAppend(&source, "Read<", type, ">(p.inputs[", value, "], i);\n");
      continue;
    }
    const ElementwiseChain::Link& link = chain.links[value - chain.num_inputs];
    absl::StrAppend(&source, "Link<", type, ", ", link.op->name, "Functor>(");
    for (size_t i = 0; i < link.operands.size(); ++i) absl::StrAppend(&source, i > 0 ? ", v" : "v", link.operands[i]);
    source += ");\n";
  }
  for (size_t i = 0; i < chain.outputs.size(); ++i) {
    absl::StrAppend(&source, "    static_cast<", TypeName(chain.dtypes[chain.outputs[i]]), "*>(p.outputs[", i,
                    "])[i] = v", chain.outputs[i], ";\n");
  }
  return source + "  }\n}\n";
}

}  // namespace

class Fuser::Function final : public AbstractFunction {
 public:
  static constexpr Kind kKind{"FusedChain"};

  Function(Fuser& fuser, const ElementwiseChain& chain, FunctionPtr op_by_op)
      : AbstractFunction(kKind, op_by_op->name(), op_by_op->num_inputs(), op_by_op->num_outputs()),
        fuser_(fuser),
        kernel_(fuser.cache_.emplace(SourceOf(chain), nullptr).first),
        op_by_op_(std::move(op_by_op)) {
    for (const int value : chain.outputs) specs_.push_back({chain.dtypes[value], chain.shape});
  }

 private:
  void Run(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override {
    if (!Ready() || std::ranges::any_of(inputs, CarriesError)) return op_by_op_->Call(inputs, outputs);
    Job job(fuser_.gpu_);
    for (const Tensor& input : inputs) {
      if (const Tensor earlier = job.DependOn(input); earlier.defined())
        return std::fill(outputs.begin(), outputs.end(), earlier);
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = job.Allocate(specs_[i]);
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
    PooledVector<char> params(ParamBytes(inputs.size(), outputs.size()));
    auto add = [next = params.data()](const auto& field) mutable {
      next = std::copy_n(reinterpret_cast<const char*>(&field), sizeof(field), next);
    };
    add(outputs[0].size());
    for (const Tensor& input : inputs) add(View(Array(input).Broadcast(specs_[0].shape)));
    for (const Tensor& output : outputs) {
      add(Array(output).data);
      cast<CudaHandle>(output.handle())->set_pending_checks(job.pending_checks());
    }
    job.LaunchEntry(kernel_->second, Job::Threads(outputs[0].size()), params.data());
  }

  Fuser& fuser_;
  Cache::iterator kernel_;
  FunctionPtr op_by_op_;
  std::vector<TensorSpec> specs_;
  mutable bool has_run_ = false;
};

FunctionPtr Fuser::Fuse(const ElementwiseChain& chain, FunctionPtr op_by_op) {
  if (chain.links.size() < 2 || ParamBytes(chain.num_inputs, chain.outputs.size()) > kMaxParamBytes) return op_by_op;
  const Gpu::Lock lock(gpu_);
  return std::make_shared<const Function>(*this, chain, std::move(op_by_op));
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
