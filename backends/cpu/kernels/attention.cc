// Attention and its gradient, a block of queries at a time. Only that block's scores are ever in memory, and the
// gradient computes them again.

#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/backends/cpu/kernels/matrices.h>
#include <spool/base/message.h>
#include <spool/ops/attention.h>
#include <spool/ops/attributes.h>

#include <algorithm>
#include <limits>

namespace spool::internal {
namespace {

constexpr int64_t kBlock = 8 * kGemmTileRows;

template <class T>
class Attender {
 public:
  explicit Attender(const CpuKernelCall& call)
      : call_(call),
        simd_(call.device().simd().of<T>()),
        query_(call.input(0)),
        key_(call.input(1)),
        value_(call.input(2)),
        masked_(HasMask(call.def(), call.num_inputs(), call.attrs())),
        mask_(call.input(masked_ ? 3 : 0)),
        g_(call.input(call.def().id == ops::kAttentionGradId ? call.num_inputs() - 1 : 0)),
        scale_(static_cast<T>(call.attr(attr::kScale))),
        causal_offset_(call.attr(attr::kCausalOffset)),
        key_lengths_(call.attr(attr::kHasKeyLength) ? &call.input(masked_ ? 4 : 3) : nullptr),
        max_rows_(std::min(kBlock, query_.rows)),
        blocks_((query_.rows + kBlock - 1) / kBlock) {
    for (int64_t batch = 0; batch < (key_lengths_ != nullptr ? key_lengths_->size() : 1); ++batch) {
      max_keys_ = std::max(max_keys_, KeyLength(batch));
    }
  }

  int64_t max_keys() const { return max_keys_; }

  absl::Status Forward() const {
    return Share(query_.count * blocks_, 1, [&](int64_t job, T* scratch) {
      const Block block = Weigh(job / blocks_, job % blocks_, scratch);
      T* out = call_.out<T>() + (block.head * query_.rows + block.first) * value_.columns;
      Multiply(block, block.rows, value_.columns, block.keys, Scores(block.weights), value_.template At<T>(block.group),
               out);
    });
  }

  // The heads of a group all add to its keys and values, and so stay on one thread.
  absl::Status Backward() const {
    const int64_t heads = query_.count / key_.count;
    return Share(key_.count, 3 * heads * blocks_, [&](int64_t group, T* scratch) {
      T* of_key = call_.out<T>(1) + group * key_.rows * key_.columns;
      T* of_value = call_.out<T>(2) + group * key_.rows * value_.columns;
      std::fill_n(of_key, key_.rows * key_.columns, T{0});
      std::fill_n(of_value, key_.rows * value_.columns, T{0});
      for (int64_t job = 0; job < heads * blocks_; ++job) {
        Differentiate(Weigh(group * heads + job / blocks_, job % blocks_, scratch), of_key, of_value);
      }
    });
  }

 private:
  struct Block {
    int64_t head;
    int64_t group;
    int64_t first;
    int64_t rows;
    // How many keys the last query can see.
    int64_t keys;
    T* scaled_queries;
    T* weights;
    T* scores_grad;
    T* packing;
  };

  MatrixView<T> Scores(const T* scores) const { return {scores, max_keys_, 1}; }

  template <class Work>
  absl::Status Share(int64_t jobs, int64_t blocks_in_a_job, const Work& work) const {
    const CpuDevice& device = call_.device();
    const int64_t width = std::max(key_.columns, value_.columns);
    const int tasks = device.TasksFor(jobs, blocks_in_a_job * GemmCost(max_rows_, max_keys_, 2 * width + 32));
    const int64_t longest = std::max({max_keys_, width, kBlock});
    const Scratch<T> scratch(
        device, tasks,
        GemmScratchSize<T>(longest, longest, longest) + max_rows_ * (key_.columns + 2 * max_keys_) + kAlignment);
    SPOOL_RETURN_IF_ERROR(scratch.status());
    device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) work(job, scratch[task]);
    });
    return absl::OkStatus();
  }

  void Multiply(const Block& block, int64_t m, int64_t n, int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                bool accumulate = false) const {
    internal::Multiply(simd_, {.m = m, .n = n, .k = k, .a = a, .b = b, .c = c, .c_stride = n, .accumulate = accumulate},
                       block.packing);
  }

  // Each row of `a` times each of the block's rows of `b`.
  void Match(const Block& block, MatrixView<T> a, const Matrices& b, T* scores) const {
    internal::Multiply(simd_,
                       {.m = block.rows,
                        .n = block.keys,
                        .k = b.columns,
                        .a = a,
                        .b = b.At<T>(block.group).Transposed(),
                        .c = scores,
                        .c_stride = max_keys_},
                       block.packing);
  }

  void Scale(T* values, int64_t count) const {
    std::transform(values, values + count, values, [scale = scale_](T value) { return value * scale; });
  }

  int64_t KeyLength(int64_t batch) const {
    if (key_lengths_ == nullptr) return key_.rows;
    return std::clamp<int64_t>(*reinterpret_cast<const int64_t*>(StridedArray(*key_lengths_).Address(batch)), 0,
                               key_.rows);
  }

  Block Weigh(int64_t head, int64_t index, T* scratch) const {
    const int64_t first = index * kBlock;
    const int64_t rows = std::min(kBlock, query_.rows - first);
    const int64_t length = KeyLength(key_lengths_ != nullptr ? head / (query_.count / key_lengths_->size()) : 0);
    const int64_t offset = causal_offset_ - (call_.attr(attr::kAlignLast) ? key_.rows - length : 0);
    const auto keys_seen_by = [&](int64_t query) { return std::clamp<int64_t>(query + offset + 1, 0, length); };
    T* const weights = scratch + max_rows_ * key_.columns;
    T* const packing = scratch + RoundedUp(max_rows_ * (key_.columns + 2 * max_keys_), kAlignment);
    const Block block{head,    head / (query_.count / key_.count), first,
                      rows,    keys_seen_by(first + rows - 1),     scratch,
                      weights, weights + max_rows_ * max_keys_,    packing};
    const MatrixView<T> queries = query_.At<T>(head);
    for (int64_t i = 0; i < rows; ++i) {
      T* const row = scratch + i * key_.columns;
      CopyElements(sizeof(T), queries.At(first + i, 0), queries.column_stride * sizeof(T), row, sizeof(T),
                   key_.columns);
    }
    Scale(scratch, rows * key_.columns);
    Match(block, {block.scaled_queries, key_.columns, 1}, key_, weights);
    for (int64_t i = 0; i < rows; ++i) {
      T* const row = weights + i * max_keys_;
      int64_t seen = keys_seen_by(first + i);
      if (masked_) Mask(head, first + i, seen, row);
      if (std::all_of(row, row + seen, [](T score) { return score == kMasked; })) seen = 0;
      simd_.along_lines[static_cast<int>(LineFunction::kSoftmax)]({1, seen, row, row});
      std::fill(row + seen, row + block.keys, T{0});
    }
    return block;
  }

  void Mask(int64_t head, int64_t query, int64_t count, T* scores) const {
    if (call_.input(3).dtype() == DType::kBool) {
      const MatrixView<bool> keep = mask_.At<bool>(head);
      for (int64_t j = 0; j < count; ++j) scores[j] = *keep.At(query, j) ? scores[j] : kMasked;
    } else {
      const MatrixView<T> bias = mask_.At<T>(head);
      for (int64_t j = 0; j < count; ++j) scores[j] += *bias.At(query, j);
    }
  }

  void Differentiate(const Block& block, T* of_key, T* of_value) const {
    const int64_t width = key_.columns;
    MatrixView<T> g = g_.At<T>(block.head);
    g.data = g.At(block.first, 0);
    Multiply(block, block.keys, value_.columns, block.rows, Scores(block.weights).Transposed(), g, of_value,
             /*accumulate=*/true);
    Match(block, g, value_, block.scores_grad);
    for (int64_t i = 0; i < block.rows; ++i) {
      T* const row = block.scores_grad + i * max_keys_;
      simd_.along_lines[static_cast<int>(LineFunction::kSoftmaxGrad)](
          {1, block.keys, row, row, block.weights + i * max_keys_});
    }
    Multiply(block, block.keys, width, block.rows, Scores(block.scores_grad).Transposed(),
             {block.scaled_queries, width, 1}, of_key, /*accumulate=*/true);
    T* const of_query = call_.out<T>(0) + (block.head * query_.rows + block.first) * width;
    Multiply(block, block.rows, width, block.keys, Scores(block.scores_grad), key_.At<T>(block.group), of_query);
    Scale(of_query, block.rows * width);
  }

  static constexpr int64_t kAlignment = 16;
  static constexpr T kMasked = -std::numeric_limits<T>::infinity();

  const CpuKernelCall& call_;
  const FloatKernels<T>& simd_;
  Matrices query_;
  Matrices key_;
  Matrices value_;
  bool masked_;
  Matrices mask_;
  Matrices g_;
  T scale_;
  int64_t causal_offset_;
  // Null if all the keys count.
  const StridedHandle* key_lengths_;
  // The most queries and keys that a block has.
  int64_t max_rows_;
  int64_t max_keys_ = 0;
  int64_t blocks_;
};

// Of the keys and the values, only those that count are widened: a cache may be mostly empty.
absl::Status AttendToHalves(const CpuKernelCall& call) {
  const CpuDevice& device = call.device();
  const int64_t keys = Attender<float>(call).max_keys();
  TensorList wide;
  PooledVector<const StridedHandle*> arrays(call.inputs().begin(), call.inputs().end());
  arrays.push_back(&call.output());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const StridedHandle& given = *arrays[i];
    if (!IsHalf(given.dtype())) continue;
    const bool is_stored = i == 1 || i == 2;
    wide.push_back(is_stored || i + 1 == arrays.size() ? device.Allocate({DType::kF32, given.shape()})
                                                       : device.Copy(given, DType::kF32));
    if (!wide.back().defined()) return OutOfMemory(given.spec());
    arrays[i] = &ArrayOf(wide.back());
    if (!is_stored) continue;
    const Matrices from(given);
    const Matrices to(*arrays[i]);
    call.ParallelFor(from.count, keys * from.columns, [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head)
        ConvertMatrix(device.simd(), keys, from.columns, from[head], to[head]);
    });
  }
  const CpuKernelCall::Arrays all(arrays);
  SPOOL_RETURN_IF_ERROR(
      Attender<float>({device, call.def(), call.attrs(), all.first(call.num_inputs()), all.last(1)}).Forward());
  device.CopyInto(*arrays.back(), call.output());
  return absl::OkStatus();
}

}  // namespace

absl::Status AttentionKernel(const CpuKernelCall& call) {
  if (IsHalf(call.output().dtype())) return AttendToHalves(call);
  return WithFloatType(call.output().dtype(), [&]<class T>(T) {
    return call.def().id == ops::kAttentionId ? Attender<T>(call).Forward() : Attender<T>(call).Backward();
  });
}

}  // namespace spool::internal
