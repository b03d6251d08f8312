#include <spool/abstract/op_def.h>
#include <spool/backends/cuda/cuda_handle.h>
#include <spool/backends/cuda/job.h>
#include <spool/backends/cuda/kernels/elementwise.h>
#include <spool/backends/device/device_context.h>

#include <algorithm>

namespace spool::internal::cuda {

Job::Job(Gpu& gpu) : gpu_(gpu), lock_(gpu), status_(gpu.Start()) {
  // Settling later would mix two rounds in the job's pending checks.
  if (ok() && gpu.checks().full() && gpu.capture() == nullptr) status_ = gpu.Wait();
}

Tensor Job::DependOn(const Tensor& input) {
  const auto* handle = dyn_cast<CudaHandle>(input.handle());
  if (handle == nullptr) return {};
  pending_checks_.Add(handle->pending_checks());
  return handle->pending_checks().Error();
}

Tensor Job::DependOn(const AbstractOperation& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (Tensor earlier = DependOn(op.input(i)); earlier.defined()) return earlier;
  }
  return {};
}

Check Job::NewCheck(Site site) {
  Capture* capture = gpu_.capture();
  if (capture == nullptr) return NewCheck(std::make_shared<const std::vector<Site>>(1, std::move(site)));
  capture->sites.push_back(std::move(site));
  return gpu_.checks().In(capture->fault, static_cast<int>(capture->sites.size()) - 1);
}

Check Job::NewCheck(Sites sites) { return ok() ? gpu_.checks().Add(std::move(sites), pending_checks_) : Check{}; }

Tensor Job::WithPendingChecks(const Tensor& tensor) const {
  const auto* handle = dyn_cast<CudaHandle>(tensor.handle());
  if (handle == nullptr || (!pending_checks_ && !handle->pending_checks())) return tensor;
  Tensor view = MakeTensor<CudaHandle>(gpu_, handle->spec(), tensor, handle->data(), handle->strides());
  cast<CudaHandle>(view.handle())->set_pending_checks(pending_checks_);
  return view;
}

Tensor Job::AllClear() {
  if (!pending_checks_) return Immediate(true, DType::kBool);
  const Tensor clear = Allocate({DType::kBool, {}});
  if (!ok()) return {};
  GuardParams params{gpu_.checks().faults(), {}, Array(clear).as<bool>()};
  std::ranges::copy(pending_checks_.slots, params.chosen);
  Launch(GuardKernel(), Threads(1), params);
  return WithPendingChecks(clear);
}

Buffer Job::NewBuffer(const TensorSpec& spec) {
  Note(CheckShape(spec.shape));
  if (!ok()) return {};
  Allocator& allocator = gpu_.capture() != nullptr ? *gpu_.capture()->pool : gpu_.allocator();
  Buffer buffer = allocator.Allocate(spec.shape.Product() * SizeOf(spec.dtype));
  if (buffer.data() == nullptr) Note(OutOfMemory(spec));
  return buffer;
}

Tensor Job::Allocate(const TensorSpec& spec) {
  Buffer buffer = NewBuffer(spec);
  return ok() ? MakeTensor<CudaHandle>(gpu_, spec, std::move(buffer)) : Tensor();
}

Array Job::Scratch(const TensorSpec& spec) { return {scratch_.emplace_back(NewBuffer(spec)).data(), spec}; }

Job::Grid Job::Threads(int64_t count, int rows) {
  return {(count + kBlock - 1) / kBlock,
          static_cast<int>(std::min<int64_t>((count + kWarp - 1) / kWarp * kWarp, kBlock)), rows};
}

Job::Grid Job::Blocks(int64_t count, int64_t width) {
  // A thread with fewer entries would spend its time in the folds.
  constexpr int64_t kEntriesOfAThread = 4;
  return {count, Threads(width / kEntriesOfAThread + 1).threads};
}

void Job::LaunchEntry(const void* entry, const Grid& grid, const void* params) {
  // Enough to fill any GPU. Every kernel goes round again for the rest.
  constexpr int64_t kMaxBlocks = 1 << 16;
  if (!ok() || grid.blocks == 0) return;
  void* arguments[] = {const_cast<void*>(params)};
  Note(SPOOL_CUDA(cudaLaunchKernel, entry, dim3(std::min(grid.blocks, kMaxBlocks), grid.rows), dim3(grid.threads),
                  arguments, grid.threads / kWarp * sizeof(double), gpu_.stream()));
}

void Job::Map(int op, absl::Span<const Array> inputs, const Array& output) {
  MapParams params{op, output.size(), output, static_cast<int>(inputs.size()), {}};
  for (size_t i = 0; i < inputs.size(); ++i) params.inputs[i] = inputs[i].Broadcast(output.shape);
  Launch(MapKernel(inputs.empty() ? output.dtype : inputs.back().dtype),
         Threads((params.count + MapParams::kWidth - 1) / MapParams::kWidth), params);
}

void Job::Map(const OpDef& op, absl::Span<const Array> inputs, const Array& output) {
  Map(op.id - kNumCoreOps, inputs, output);
}

void Job::Copy(const Array& from, const Array& to) { Map(MapParams::kCopy, {from}, to); }

Array Job::Dense(const Array& array, DType dtype) {
  if (array.dense() && array.dtype == dtype) return array;
  Array copy = Scratch({dtype, array.shape});
  Copy(array, copy);
  return copy;
}

Tensor Job::Clone(const Array& array) {
  Tensor clone = Allocate({array.dtype, array.shape});
  if (ok()) Copy(array, Array(clone));
  return clone;
}

}  // namespace spool::internal::cuda
