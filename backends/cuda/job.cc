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
  const Capture* capture = gpu_.capture();
  if (!pending_checks_ && capture == nullptr) return Immediate(true, DType::kBool);
  const Tensor clear = Allocate({DType::kBool, {}});
  if (!ok()) return {};
  if (capture != nullptr) {
    Launch(GuardKernel(), Threads(1), {capture->fault, {1}, Array(clear).as<bool>(), nullptr});
  } else {
    Guard(Array(clear).as<bool>(), nullptr);
  }
  return WithPendingChecks(clear);
}

void Job::Guard(bool* clear, Fault* held_back) {
  GuardParams params{gpu_.checks().faults(), {}, clear, held_back};
  std::ranges::copy(pending_checks_.slots, params.chosen);
  Launch(GuardKernel(), Threads(1), params);
}

Buffer Job::NewBuffer(const TensorSpec& spec, const Dims& strides) {
  Note(CheckShape(spec.shape));
  if (!ok()) return {};
  Array array(nullptr, spec);
  array.strides = strides;
  Allocator& allocator = gpu_.capture() != nullptr ? *gpu_.capture()->pool : gpu_.allocator();
  Buffer buffer = allocator.Allocate(array.extent() * SizeOf(spec.dtype));
  if (buffer.data() != nullptr) return buffer;
  Note(gpu_.TakeMemoryFailure());
  Note(OutOfMemory(spec));
  return buffer;
}

Tensor Job::Allocate(const TensorSpec& spec) { return Allocate(spec, DenseStrides(spec.shape)); }

Tensor Job::Allocate(const TensorSpec& spec, const Dims& strides) {
  Buffer buffer = NewBuffer(spec, strides);
  if (!ok()) return {};
  void* const data = buffer.data();
  Tensor owner = MakeTensor<CudaHandle>(gpu_, spec, std::move(buffer));
  return AreDense(spec.shape, strides) ? owner : MakeTensor<CudaHandle>(gpu_, spec, owner, data, strides);
}

Array Job::Scratch(const TensorSpec& spec) { return Scratch(spec, DenseStrides(spec.shape)); }

Array Job::Scratch(const TensorSpec& spec, const Dims& strides) {
  Array array(scratch_.emplace_back(NewBuffer(spec, strides)).data(), spec);
  array.strides = strides;
  return array;
}

bool Job::IsSpare(const Tensor& tensor, const TensorSpec& spec, const Dims& strides) {
  const auto* handle = dyn_cast<CudaHandle>(tensor.handle());
  return handle != nullptr && handle->unique() && handle->alone() && handle->spec() == spec &&
         std::ranges::all_of(Axes::Iota(strides.size()), [&](int64_t axis) {
           return spec.shape[axis] == 1 || handle->strides()[axis] == strides[axis];
         });
}

Job::Grid Job::Threads(int64_t count) {
  return {(count + kBlock - 1) / kBlock,
          static_cast<int>(std::clamp<int64_t>((count + kWarp - 1) / kWarp * kWarp, kWarp, kBlock))};
}

Job::Grid Job::Blocks(int64_t count, int64_t width, int most_threads) {
  const auto warps = static_cast<int>(std::clamp<int64_t>((width - 1) / (kWarp * kPack) + 1, 1, most_threads / kWarp));
  return {count, warps * kWarp, warps * static_cast<int>(sizeof(double))};
}

void Job::LaunchEntry(const void* entry, const Grid& grid, const void* params) {
  // Enough to fill any GPU. Every kernel goes round again for the rest.
  constexpr int64_t kMaxBlocks = 1 << 16;
  if (!ok() || grid.blocks == 0) return;
  void* arguments[] = {const_cast<void*>(params)};
  Note(SPOOL_CUDA(cudaLaunchKernel, entry, dim3(std::min(grid.blocks, kMaxBlocks)), dim3(grid.threads), arguments,
                  grid.shared_bytes, gpu_.stream()));
}

void Job::Map(int op, absl::Span<const Array> inputs, const Array& output, bool chained) {
  if (IsComplex(output.dtype)) {
    PooledVector<Array> pairs;
    for (const Array& input : inputs) pairs.push_back(input.AsReal());
    return Map(op, pairs, output.AsReal(), chained);
  }
  const Axes order = OrderOf(output);
  MapParams params{op, output.size(), output.Permuted(order), static_cast<int>(inputs.size()), {}, chained};
  for (size_t i = 0; i < inputs.size(); ++i) params.inputs[i] = inputs[i].Broadcast(output.shape).Permuted(order);
  const bool small = IsSmall(output) && std::ranges::all_of(inputs, IsSmall);
  Launch(MapKernel(inputs.empty() ? output.dtype : inputs.back().dtype, small), Packs(params.count), params);
}

void Job::Map(const OpDef& op, absl::Span<const Array> inputs, const Array& output, bool chained) {
  Map(op.id - kNumCoreOps, inputs, output, chained);
}

Array Job::Dense(const Array& array, DType dtype) {
  if (array.dense() && array.dtype == dtype) return array;
  Array copy = Scratch({dtype, array.shape});
  Copy(array, copy);
  return copy;
}

Array Job::InOrder(const Array& array, const Axes& order) {
  Array laid_out = array;
  laid_out.strides = StridesIn(array.shape, order);
  if (LiesIn(array, order)) return laid_out;
  laid_out = Scratch({array.dtype, array.shape}, laid_out.strides);
  Copy(array, laid_out);
  return laid_out;
}

Tensor Job::Clone(const Array& array) {
  Tensor clone = Allocate({array.dtype, array.shape});
  if (ok()) Copy(array, Array(clone));
  return clone;
}

}  // namespace spool::internal::cuda
