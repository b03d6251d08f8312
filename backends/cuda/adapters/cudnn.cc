// Convolution and attention, through cuDNN's frontend. Its headers take a minute to compile, so only this file has
// them.
#include <spool/backends/cuda/libraries/library_call.h>
#include <spool/backends/cuda/libraries/shared_library.h>
#include <spool/base/message.h>

#ifndef SPOOL_HAS_CUDNN

absl::StatusOr<spool::internal::cuda::Adapter> spool::internal::cuda::OpenCudnn(cudaStream_t) {
  return absl::UnavailableError("Spool was built without the headers of cuDNN and its frontend");
}

#else

// The program may have another version of the frontend.
#define cudnn_frontend spool_cudnn_frontend  // NOLINT(readability-identifier-naming)
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace spool::internal::cuda {
namespace {

namespace fe = cudnn_frontend;
using Value = std::shared_ptr<fe::graph::Tensor_attributes>;

fe::DataType_t FrontendTypeOf(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16;
  return dtype == DType::kF32 ? fe::DataType_t::FLOAT : fe::DataType_t::DOUBLE;
}

// The frontend throws as well as returning errors.
absl::Status Guarded(absl::FunctionRef<fe::error_t()> work) {
  try {
    fe::error_t error = work();
    return error.is_good() ? absl::OkStatus() : absl::InternalError(Text("cuDNN failed: ", error.get_message()));
  } catch (const std::exception& thrown) {
    return absl::InternalError(Text("cuDNN failed: ", thrown.what()));
  }
}

// An array's id in the graph is one more than its position.
class CudnnGraph {
 public:
  explicit CudnnGraph(cudnnHandle_t handle) : handle_(handle) {}

  int64_t workspace_bytes() const { return workspace_bytes_; }

  // Takes the heuristic's first engine that is repeatable, and as precise as the definition. Attention asks for that
  // in its options.
  fe::error_t Build(const LibraryCall& call, absl::Span<const Array> arrays) {
    using Note = fe::NumericalNote_t;
    std::vector<Note> unwanted;
    // Before cuDNN 9.25, a repeatable gradient of attention keeps that of all its scores.
    int64_t most_workspace = int64_t{4} << 30;
    const DType dtype = arrays[0].dtype;
    const fe::DataType_t wide = FrontendTypeOf(Widened(dtype));
    graph_.set_io_data_type(FrontendTypeOf(dtype)).set_intermediate_data_type(wide).set_compute_data_type(wide);
    if (const auto* conv = std::get_if<ConvCall>(&call)) {
      unwanted = {Note::NONDETERMINISTIC, Note::REDUCED_PRECISION_REDUCTION, Note::FFT, Note::WINOGRAD};
      most_workspace = 256 << 20;
      if (conv->tf32 == 0) unwanted.push_back(Note::DOWN_CONVERT_INPUTS);
      if (conv->tf32 == 0 && dtype == DType::kF32) unwanted.push_back(Note::TENSOR_CORE);
      AddConv(*conv, arrays);
    } else {
      AddAttention(std::get<AttentionCall>(call), arrays);
    }
    fe::error_t status = graph_.validate();
    if (status.is_good()) status = graph_.build_operation_graph(handle_);
    if (status.is_good()) status = graph_.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK});
    if (status.is_good())
      status = graph_.deselect_numeric_notes(unwanted).deselect_workspace_greater_than(most_workspace).check_support();
    if (status.is_good()) status = graph_.build_plans();
    return status.is_good() ? graph_.get_workspace_size(workspace_bytes_) : status;
  }

  absl::Status Run(absl::Span<const Array> arrays, void* workspace) {
    for (auto& [id, address] : addresses_) address = arrays[id - 1].data;
    return Guarded([&] { return graph_.execute(handle_, addresses_, workspace); });
  }

 private:
  Value Describe(Value value, absl::Span<const Array> arrays, int position) {
    const Array& array = arrays[position];
    addresses_[position + 1] = nullptr;
    value->set_uid(position + 1)
        .set_dim({array.shape.begin(), array.shape.end()})
        .set_stride({array.strides.begin(), array.strides.end()})
        .set_data_type(FrontendTypeOf(array.dtype))
        .set_alignment(std::min<int64_t>(AlignmentOf(array), 16));
    return value;
  }
  Value In(absl::Span<const Array> arrays, int position) {
    return Describe(graph_.tensor(fe::graph::Tensor_attributes()), arrays, position);
  }
  void Out(const Value& value, absl::Span<const Array> arrays, int position) {
    Describe(value, arrays, position)->set_output(true);
  }

  void AddConv(const ConvCall& call, absl::Span<const Array> arrays) {
    using enum ConvCall::Position;
    const auto spatial = [&](const std::array<int64_t, 3>& all) {
      return std::vector(all.begin(), all.begin() + arrays[kX].rank() - 2);
    };
    const auto windowed = [&](auto options) {
      return options.set_padding(spatial(call.padding))
          .set_stride(spatial(call.stride))
          .set_dilation(spatial(call.dilation));
    };
    Value result;
    if (call.result == kY)
      result = graph_.conv_fprop(In(arrays, kX), In(arrays, kWeight), windowed(fe::graph::Conv_fprop_attributes()));
    if (call.result == kX)
      result = graph_.conv_dgrad(In(arrays, kY), In(arrays, kWeight), windowed(fe::graph::Conv_dgrad_attributes()));
    if (call.result == kWeight)
      result = graph_.conv_wgrad(In(arrays, kY), In(arrays, kX), windowed(fe::graph::Conv_wgrad_attributes()));
    Out(result, arrays, call.result);
  }

  void AddAttention(const AttentionCall& call, absl::Span<const Array> arrays) {
    using enum AttentionCall::Position;
    const auto masked = [&](auto options) {
      options.set_attn_scale(call.scale);
      if (call.mask == AttentionCall::Mask::kCausal) options.set_causal_mask(true);
      if (call.mask == AttentionCall::Mask::kCausalFromEnd) options.set_causal_mask_bottom_right(true);
      return options;
    };
    const Value query = In(arrays, kQuery);
    const Value key = In(arrays, kKey);
    const Value value = In(arrays, kValue);
    if (arrays[kCotangent]) {
      const auto gradients =
          graph_.sdpa_backward(query, key, value, In(arrays, kResult), In(arrays, kCotangent), In(arrays, kLogSums),
                               masked(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(true)));
      for (int i = 0; i < 3; ++i) Out(gradients[i], arrays, kOfQuery + i);
      return;
    }
    const bool keeps_sums = static_cast<bool>(arrays[kLogSums]);
    const auto [result, log_sums] =
        graph_.sdpa(query, key, value, masked(fe::graph::SDPA_attributes().set_generate_stats(keeps_sums)));
    Out(result, arrays, kResult);
    if (keeps_sums) Out(log_sums, arrays, kLogSums);
  }

  cudnnHandle_t handle_;
  fe::graph::Graph graph_;
  std::unordered_map<int64_t, void*> addresses_;
  int64_t workspace_bytes_ = 0;
};

absl::Status LoadCudnn() {
  SharedLibrary library(Text("libcudnn.so.", CUDNN_MAJOR));
  fe::cudnn_dlhandle = library.Handle();
  // The frontend opens the runtime by name, although Spool has its own.
  SharedLibrary(Text("libcudart.so.", CUDART_VERSION / 1000)).Handle();
  return library.status();
}

}  // namespace

absl::StatusOr<Adapter> OpenCudnn(cudaStream_t stream) {
  static const auto* const loaded = new absl::Status(LoadCudnn());
  SPOOL_RETURN_IF_ERROR(*loaded);
  cudnnHandle_t handle = nullptr;
  SPOOL_RETURN_IF_ERROR(Guarded([&]() -> fe::error_t {
    cudnnStatus_t status = fe::detail::create_handle(&handle);
    if (status == CUDNN_STATUS_SUCCESS) status = fe::detail::set_stream(handle, stream);
    if (status == CUDNN_STATUS_SUCCESS) return {fe::error_code_t::OK, ""};
    return {fe::error_code_t::CUDNN_BACKEND_API_FAILED, fe::detail::get_error_string(status)};
  }));
  return Adapter([=](const LibraryCall& call, absl::Span<const Array> arrays) -> absl::StatusOr<Plan> {
    const auto graph = std::make_shared<CudnnGraph>(handle);
    SPOOL_RETURN_IF_ERROR(Guarded([&] { return graph->Build(call, arrays); }));
    return Plan{graph->workspace_bytes(), std::bind_front(&CudnnGraph::Run, graph)};
  });
}

}  // namespace spool::internal::cuda

#endif
