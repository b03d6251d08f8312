// Fourier transforms, through cuFFT.
#include <spool/backends/cuda/launchers/launchers.h>
#include <spool/ops/fft/fft_op.h>

namespace spool::internal::cuda {
namespace {

// The shapes of the op's input and result, with all their lines on one axis.
std::array<Shape, 2> LinesOf(const AbstractOperation& op) {
  const int64_t n = op.attr(attr::kLength);
  const bool real = op.attr(attr::kRealSignal);
  std::array<Shape, 2> line = {real ? Shape(n) : Shape({n, 2}), Shape({real ? n / 2 + 1 : n, 2})};
  if (op.attr(attr::kInverse)) std::swap(line[0], line[1]);
  const Shape count = op.input(0).size() / line[0].Product();
  return {count.Then(line[0]), count.Then(line[1])};
}

FftCall FftCallFor(const AbstractOperation& op) { return {op.attr(attr::kInverse) ? 1 : 0}; }

void LaunchFft(Job& job, const Call& call) {
  const auto [from, to] = LinesOf(call.op());
  Array input = call.input(0);
  const bool gives_real = to.size() == 2;
  if (gives_real || !input.dense() || AlignmentOf(input) < 2 * SizeOf(input.dtype)) {
    input = job.Scratch({input.dtype, input.shape});
    job.Copy(call.input(0), input);
  }
  input = input.Reshaped(from);
  if (gives_real && job.ok()) job.Zero(input.Slice(2, 1, 1).Slice(1, 0, to[1] % 2 == 0 ? 2 : 1, from[1] - 1));
  const Array result = call.output().Reshaped(to);
  if (job.ok() && !job.gpu().libraries().Run(job, FftCallFor(call.op()), {input, result}))
    job.Note(absl::InternalError("cuFFT refused a transform that it had planned"));
  if (call.attr(attr::kScale) != 1) job.Map(ops::kMul, {result, Array(call.attr(attr::kScale), result.dtype)}, result);
}

}  // namespace

const Launcher* FindFftLauncher(Gpu& gpu, const AbstractOperation& op) {
  static constexpr Launcher kLauncher{LaunchFft};
  TensorSpec result;
  if (!op.InferOutputs({&result, 1}).ok() || op.input(0).size() == 0 || op.attr(attr::kLength) == 1) return nullptr;
  const auto [from, to] = LinesOf(op);
  // Only the address of an array says that it is there.
  alignas(256) static char aligned;
  Job job(gpu);
  const Array planned[] = {{&aligned, {result.dtype, from}}, {&aligned, {result.dtype, to}}};
  return gpu.libraries().Takes(job, FftCallFor(op), planned) ? &kLauncher : nullptr;
}

}  // namespace spool::internal::cuda
