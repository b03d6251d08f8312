#include <spool/abstract/execution/public_call.h>
#include <spool/ops/cast.h>
#include <spool/ops/create.h>
#include <spool/ops/elementwise/checks.h>
#include <spool/ops/fft.h>
#include <spool/ops/index.h>
#include <spool/ops/layout.h>
#include <spool/ops/logic.h>
#include <spool/ops/math.h>
#include <spool/ops/slice.h>
#include <spool/ops/stft.h>

namespace spool {
namespace {

using internal::PublicCall;

class Framing {
 public:
  Framing(PublicCall& call, int64_t n_fft, const StftOptions& options, DType dtype)
      : size_(n_fft), hop_(options.hop.value_or(std::max<int64_t>(n_fft / 4, 1))) {
    constexpr int64_t kMost = int64_t{1} << 31;
    const Tensor& window = options.window;
    call.Allow(window);
    if (size_ < 1 || hop_ < 1 || size_ > kMost || hop_ > kMost)
      call.Refuse("n_fft and the hop must be from 1 to ", kMost, ", but they are ", size_, " and ", hop_);
    if (window.defined() && (window.rank() != 1 || window.size() > size_ || IsComplex(window.dtype())))
      call.Refuse("the window must be a real vector of up to ", size_, " entries, but it is ", window);
    if (call.failed()) return;
    const DType part = RealDType(Promote(dtype, DType::kC64));
    const int64_t spare = size_ - window.size();
    window_ = window.defined() ? Pad(Cast(window, part), {{spare / 2, spare - spare / 2}}) : Ones(size_, part);
    transform_ = {.lengths = size_, .norm = options.normalized ? FftNorm::kOrtho : FftNorm::kBackward};
  }

  const Tensor& window() const { return window_; }
  const FftOptions& transform() const { return transform_; }
  int64_t SamplesIn(int64_t frames) const { return size_ + (frames - 1) * hop_; }

  // From [..., samples] to [..., frames, size].
  Tensor Frames(const Tensor& signal) const { return Take(signal, Positions((signal.dim(-1) - size_) / hop_ + 1), -1); }

  // The transpose of that.
  Tensor Overlapped(const Tensor& frames) const {
    const Tensor flat = Flatten(frames, -2);
    const Tensor zeros = Zeros(flat.shape().With(flat.rank() - 1, SamplesIn(frames.dim(-2))), frames.dtype());
    return ScatterAdd(zeros, BroadcastTo(Flatten(Positions(frames.dim(-2))), flat.shape()), flat, -1);
  }

 private:
  Tensor Positions(int64_t frames) const { return Unsqueeze(Arange(frames) * hop_, 1) + Arange(size_); }

  int64_t size_;
  int64_t hop_;
  Tensor window_;
  FftOptions transform_;
};

}  // namespace

Tensor Stft(const Tensor& signal, int64_t n_fft, const StftOptions& options) {
  PublicCall call("Stft", signal);
  const Framing framing(call, n_fft, options, signal.dtype());
  const int64_t margin = options.center ? n_fft / 2 : 0;
  if (call.failed()) return call.error();
  if (signal.rank() == 0 || signal.dim(-1) + 2 * margin < n_fft)
    return call.Refuse(signal, " is shorter than a frame of ", n_fft, " samples");
  const Tensor frames = framing.Frames(Pad(signal, {{margin, margin}}, {options.pad_mode})) * framing.window();
  return Transpose((IsComplex(signal.dtype()) ? Fft : Rfft)(frames, framing.transform()));
}

Tensor Istft(const Tensor& spectrogram, int64_t n_fft, const StftOptions& options) {
  PublicCall call("Istft", spectrogram);
  const Framing framing(call, n_fft, options, spectrogram.dtype());
  const bool real = spectrogram.dim(-2) == n_fft / 2 + 1;
  if (!IsComplex(spectrogram.dtype()) || spectrogram.dim(-1) < 1 || (!real && spectrogram.dim(-2) != n_fft)) {
    call.Refuse("needs complex [..., bins, frames] with ", n_fft / 2 + 1, " or ", n_fft, " bins, but got ",
                spectrogram);
  }
  if (options.length.value_or(0) < 0) call.Refuse("the length must not be negative, but it is ", *options.length);
  if (call.failed()) return call.error();

  const int64_t margin = options.center ? n_fft / 2 : 0;
  const int64_t covered = framing.SamplesIn(spectrogram.dim(-1)) - margin;
  const int64_t length = options.length.value_or(covered - margin);
  const auto kept = [&](const Tensor& frames) {
    return Slice(framing.Overlapped(frames), -1, margin, margin + std::min(length, covered));
  };
  const Tensor weights = kept(BroadcastTo(Square(framing.window()), {spectrogram.dim(-1), n_fft}));
  const Tensor divisors = internal::Requiring(
      weights > 1e-11, "the windows do not cover every sample; use a shorter hop, or centre the frames", weights);
  const Tensor frames = (real ? Irfft : Ifft)(Transpose(spectrogram), framing.transform());
  return Pad(kept(frames * framing.window()) / divisors, {{0, std::max<int64_t>(length - covered, 0)}});
}

}  // namespace spool
