#include <spool/backends/cuda/kernels/softmax.h>
#include <spool/backends/cuda/launchers/attention.h>
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/backends/cuda/launchers/products.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

using enum AttentionCall::Position;

// Spool's own way, a block of queries at a time. Only that block's scores are ever in memory, and the gradient computes
// them again. Halves are computed in f32.
//
// Each array is [groups of all the batches, rows, width]. The queries of all the heads in a group are its rows.
class Attender {
 public:
  Attender(Job& job, Attrs attrs, const AttentionArrays& arrays, const Array& mask)
      : job_(job),
        arrays_(arrays),
        mask_(mask),
        reach_(attrs[attr::kCausalOffset]),
        wide_(Widened(arrays[kQuery].dtype)),
        scale_(attrs[attr::kScale], wide_),
        groups_(arrays[kKey].shape.First(arrays[kKey].rank() - 2).Product()),
        query_(Scaled(arrays[kQuery])),
        key_(Input(kKey)),
        value_(Input(kValue)),
        at_once_(std::clamp<int64_t>(kScoreElements / (groups_ * key_.shape[1]), 1, query_.shape[1])),
        weights_(NewScores()) {}

  void Forward() const {
    const Array result = Output(kResult);
    ForEachBlock([&](const Array& weights, const auto& rows_of) { Multiply(job_, weights, value_, rows_of(result)); });
    Finish(kResult, result);
  }

  void Backward() const {
    const Array g = Input(kCotangent);
    const Array of_query = Output(kOfQuery);
    const Array of_key = Output(kOfKey);
    const Array of_value = Output(kOfValue);
    const Array scratch = NewScores();
    bool begun = false;
    ForEachBlock([&](const Array& weights, const auto& rows_of) {
      const Array of_scores = scratch.Reshaped(weights.shape);
      const int64_t rows = groups_ * weights.shape[1];
      Multiply(job_, weights.Transposed(), rows_of(g), of_value, begun);
      Multiply(job_, rows_of(g), value_.Transposed(), of_scores);
      job_.Launch(SoftmaxKernel(wide_), Job::Blocks(rows, key_.shape[1]),
                  {SoftmaxOp::kSoftmaxGrad, rows, key_.shape[1], weights, of_scores, of_scores});
      Multiply(job_, of_scores.Transposed(), rows_of(query_), of_key, begun);
      Multiply(job_, of_scores, key_, rows_of(of_query));
      begun = true;
    });
    job_.Map(ops::kMul, {of_query.Reshaped(arrays_[kOfQuery].shape), scale_}, arrays_[kOfQuery]);
    Finish(kOfKey, of_key);
    Finish(kOfValue, of_value);
  }

 private:
  static constexpr int64_t kScoreElements = 1 << 24;

  Array Grouped(const Array& dense) const {
    return dense.Reshaped({groups_, dense.shape.First(dense.rank() - 1).Product() / groups_, dense.shape.back()});
  }
  Array Input(int i) const { return Grouped(job_.Dense(arrays_[i], wide_)); }
  Array Output(int i) const {
    const Array& output = arrays_[i];
    return Grouped(output.dtype == wide_ && output.dense() ? output : job_.Scratch({wide_, output.shape}));
  }
  void Finish(int i, const Array& computed) const {
    if (computed.data != arrays_[i].data) job_.Copy(computed.Reshaped(arrays_[i].shape), arrays_[i]);
  }
  Array Scaled(const Array& query) const {
    const Array scaled = job_.Scratch({wide_, query.shape});
    job_.Map(ops::kMul, {query, scale_}, scaled);
    return Grouped(scaled);
  }
  Array NewScores() const { return job_.Scratch({wide_, {groups_, at_once_, key_.shape[1]}}); }

  // Calls visit(the block's weights, a function that takes the block's rows from an array).
  template <class Visit>
  void ForEachBlock(const Visit& visit) const {
    const int64_t keys = key_.shape[1];
    for (int64_t first = 0; first < query_.shape[1] && job_.ok(); first += at_once_) {
      const int64_t rows = std::min(at_once_, query_.shape[1] - first);
      const auto rows_of = [&](const Array& array) { return array.Slice(1, first, rows); };
      const Array weights = weights_.Reshaped({groups_, rows, keys});
      Multiply(job_, rows_of(query_), key_.Transposed(), weights);
      job_.Launch(WeighKernel(wide_), Job::Blocks(groups_ * rows, 2 * keys),
                  {.groups = groups_,
                   .rows = rows,
                   .keys = keys,
                   .first = first,
                   .rows_in_group = query_.shape[1],
                   .queries = arrays_[kQuery].shape[arrays_[kQuery].rank() - 2],
                   .reach = reach_,
                   .masked = static_cast<bool>(mask_),
                   .mask = mask_,
                   .scores = weights.data});
      visit(weights, rows_of);
    }
  }

  Job& job_;
  const AttentionArrays& arrays_;
  const Array& mask_;
  int64_t reach_;
  DType wide_;
  Array scale_;
  int64_t groups_;
  Array query_;
  Array key_;
  Array value_;
  int64_t at_once_;
  Array weights_;
};

// Nothing unless its leading axes can be one.
std::optional<Array> WithFourAxes(Array x) {
  if (!x) return x;
  const int leading = x.rank() - 3;
  Array batch = x;
  batch.shape = x.shape.First(leading);
  batch.strides = x.strides.First(leading);
  const View examples = batch;
  if (examples.axes > 1) return std::nullopt;
  x.strides = Dims(batch.size() > 1 ? examples.strides[0] : x.extent()).Then(x.strides.From(leading));
  x.shape = Shape(batch.size()).Then(x.shape.From(leading));
  return x;
}

// It is given no query that sees no key, for which it need not give zeros.
bool TryCudnn(Job& job, Attrs attrs, AttentionArrays arrays) {
  Libraries& libraries = job.gpu().libraries();
  if (!IsHalf(arrays[kQuery].dtype) || !libraries.Open(job, CudaLibrary::kCudnn).ok()) return false;
  const int time = arrays[kQuery].rank() - 2;
  const int64_t keys = arrays[kKey].shape[time];
  const int64_t offset = attrs[attr::kCausalOffset];
  using Mask = AttentionCall::Mask;
  const Mask mask = offset >= keys - 1 ? Mask::kNone : (offset == 0 ? Mask::kCausal : Mask::kCausalFromEnd);
  if (mask == Mask::kCausalFromEnd && (offset < 0 || offset != keys - arrays[kQuery].shape[time])) return false;
  const AttentionCall call{static_cast<float>(attrs[attr::kScale]), mask};

  const bool measured = arrays[kLogSums] && arrays[kResult];
  if (arrays[kCotangent] && !measured) {
    arrays[kResult] = job.Scratch({arrays[kQuery].dtype, arrays[kCotangent].shape});
    arrays[kLogSums] = job.Scratch(LogSumsSpec(arrays[kQuery]));
  }
  for (const int read : {kQuery, kKey, kValue, kCotangent}) {
    const Array& x = arrays[read];
    if (x && (x.strides.back() != 1 || x.extent() < x.size() || !WithFourAxes(x))) arrays[read] = job.Dense(x);
  }
  for (Array& array : arrays) {
    const std::optional<Array> flat = WithFourAxes(array);
    if (!flat.has_value()) return false;
    array = *flat;
  }
  if (arrays[kCotangent] && !measured) {
    const AttentionArrays forward{arrays[kQuery], arrays[kKey], arrays[kValue], arrays[kResult], arrays[kLogSums]};
    if (!libraries.Takes(job, call, arrays) || !libraries.Run(job, call, forward)) return false;
  }
  return libraries.Run(job, call, arrays);
}

}  // namespace

TensorSpec LogSumsSpec(const Array& query) { return {DType::kF32, query.shape.With(query.rank() - 1, 1)}; }

Dims StridesOfHeads(const Array& like, const Shape& shape) {
  const int rank = like.rank();
  const bool in_rows =
      IsHalf(like.dtype) && like.strides[rank - 3] < like.strides[rank - 2] && like.strides[rank - 3] > 0;
  return in_rows ? StridesIn(shape, Axes::Iota(rank - 3).Then({rank - 2, rank - 3, rank - 1})) : DenseStrides(shape);
}

Dims LayOutAttention(Job&, const AbstractOperation& op, const TensorSpec& result) {
  return StridesOfHeads(Array(op.input(0)), result.shape);
}

bool Attend(Job& job, Attrs attrs, const AttentionArrays& arrays, const Array& mask) {
  const auto has_rows = [](const Array& x) { return x.shape.First(x.rank() - 1).Product() > 0; };
  if (!has_rows(arrays[kQuery]) || !has_rows(arrays[kKey])) {
    for (const int written : {kResult, kOfQuery, kOfKey, kOfValue}) {
      if (arrays[written] && (written != kResult || !arrays[kCotangent])) job.Zero(arrays[written]);
    }
    return false;
  }
  if (!mask && TryCudnn(job, attrs, arrays)) return true;
  const Attender attender(job, attrs, arrays, mask);
  arrays[kCotangent] ? attender.Backward() : attender.Forward();
  return false;
}

void LaunchAttention(Job& job, const Call& call) {
  AttentionArrays arrays{call.input(0), call.input(1), call.input(2)};
  if (call.Is(ops::kAttention)) {
    arrays[kResult] = call.output();
  } else {
    arrays[kCotangent] = call.input(call.op().num_inputs() - 1);
    for (int i = 0; i < 3; ++i) arrays[kOfQuery + i] = call.output(i);
  }
  Attend(job, call.op().attrs(), arrays,
         call.op().num_inputs() > call.op().def().inputs.least ? call.input(3) : Array());
}

}  // namespace spool::internal::cuda
