// Attention and its gradient, a block of queries at a time. Only that block's scores are ever in memory, and the
// gradient computes them again. Halves are computed in f32.
#include <spool/backends/cuda/kernels/softmax.h>
#include <spool/backends/cuda/launchers/launchers.h>

#include <algorithm>

namespace spool::internal::cuda {
namespace {

// Each array is [groups of all the batches, rows, width]. The queries of all the heads in a group are its rows.
class Attender {
 public:
  Attender(Job& job, const Call& call)
      : job_(job),
        call_(call),
        wide_(Widened(call.output().dtype)),
        scale_(call.attr(attr::kScale), wide_),
        groups_(call.input(1).shape.First(call.input(1).rank() - 2).Product()),
        query_(Scaled(call.input(0))),
        key_(Input(1)),
        value_(Input(2)),
        at_once_(std::clamp<int64_t>(kScoreElements / (groups_ * key_.shape[1]), 1, query_.shape[1])),
        weights_(NewScores()) {}

  void Forward() const {
    const Array result = Output(0);
    ForEachBlock([&](const Array& weights, const auto& rows_of) { Multiply(job_, weights, value_, rows_of(result)); });
    Finish(0, result);
  }

  void Backward() const {
    const Array g = Input(call_.op().num_inputs() - 1);
    const Array of_query = Output(0);
    const Array of_key = Output(1);
    const Array of_value = Output(2);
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
    job_.Map(ops::kMul, {of_query, scale_}, Grouped(call_.output(0)));
    Finish(1, of_key);
    Finish(2, of_value);
  }

 private:
  static constexpr int64_t kScoreElements = 1 << 24;

  Array Grouped(const Array& dense) const {
    return dense.Reshaped({groups_, dense.shape.First(dense.rank() - 1).Product() / groups_, dense.shape.back()});
  }
  Array Input(int i) const { return Grouped(job_.Dense(call_.input(i), wide_)); }
  Array Output(int i) const {
    const Array output = call_.output(i);
    return Grouped(output.dtype == wide_ ? output : job_.Scratch({wide_, output.shape}));
  }
  void Finish(int i, const Array& computed) const {
    if (call_.output(i).dtype != wide_) job_.Copy(computed, Grouped(call_.output(i)));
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
    const bool masked = call_.op().num_inputs() > call_.op().def().inputs.least;
    const int64_t keys = key_.shape[1];
    for (int64_t first = 0; first < query_.shape[1] && job_.ok(); first += at_once_) {
      const int64_t rows = std::min(at_once_, query_.shape[1] - first);
      const auto rows_of = [&](const Array& array) { return array.Slice(1, first, rows); };
      const Array weights = weights_.Reshaped({groups_, rows, keys});
      Multiply(job_, rows_of(query_), key_.Transposed(), weights);
      job_.Launch(WeighKernel(wide_), Job::Blocks(groups_ * rows, keys),
                  {.groups = groups_,
                   .rows = rows,
                   .keys = keys,
                   .first = first,
                   .rows_in_group = query_.shape[1],
                   .queries = call_.op().input(0).dim(-2),
                   .reach = call_.attr(attr::kCausalOffset),
                   .masked = masked,
                   .mask = masked ? View(call_.input(3)) : View(),
                   .scores = weights.data});
      visit(weights, rows_of);
    }
  }

  Job& job_;
  const Call& call_;
  DType wide_;
  Array scale_;
  int64_t groups_;
  Array query_;
  Array key_;
  Array value_;
  int64_t at_once_;
  Array weights_;
};

}  // namespace

void LaunchAttention(Job& job, const Call& call) {
  const auto has_rows = [](const Array& x) { return x.shape.First(x.rank() - 1).Product() > 0; };
  if (!has_rows(call.input(0)) || !has_rows(call.input(1))) {
    for (int i = 0; i < call.op().def().outputs; ++i) job.Zero(call.output(i));
    return;
  }
  const Attender attender(job, call);
  call.Is(ops::kAttention) ? attender.Forward() : attender.Backward();
}

}  // namespace spool::internal::cuda
