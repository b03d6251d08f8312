// Spectrograms: the short-time Fourier transform, its windows, and mel filters.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/ops/rearrange.h>

#include <cstdint>
#include <optional>

namespace spool {

struct WindowOptions {
  // A periodic window suits Stft. The other kind is symmetric, for designing filters.
  bool periodic = true;
  // A floating dtype.
  DType dtype = DType::kF32;
};

// The usual windows, as vectors of `length` entries.
Tensor HannWindow(int64_t length, const WindowOptions& options = {});
Tensor HammingWindow(int64_t length, const WindowOptions& options = {});
Tensor BlackmanWindow(int64_t length, const WindowOptions& options = {});
Tensor BartlettWindow(int64_t length, const WindowOptions& options = {});

struct StftOptions {
  // The samples from one frame to the next. By default, a quarter of a frame.
  std::optional<int64_t> hop = {};
  // A real vector, which is centred in the frame if it is shorter. By default, all ones.
  Tensor window = {};
  // Whether the signal is padded by half a frame at each end, so that frame t is centred on sample t * hop.
  bool center = true;
  PadMode pad_mode = PadMode::kReflect;
  // Whether the transform of a frame is divided by the root of its length.
  bool normalized = false;
  // For Istft: the samples to give. By default, as many as the frames cover.
  std::optional<int64_t> length = {};
};

// From [..., samples] to complex [..., bins, frames], with frames of `n_fft` samples. A real signal has n_fft / 2 + 1
// bins, and a complex one n_fft.
Tensor Stft(const Tensor& signal, int64_t n_fft, const StftOptions& options = {});

// The signal whose frames are closest to these, by least squares. It is real if there are n_fft / 2 + 1 bins. A sample
// at which every window is zero is an error.
Tensor Istft(const Tensor& spectrogram, int64_t n_fft, const StftOptions& options = {});

// HTK's scale is logarithmic throughout. Slaney's, which librosa and Whisper use, is linear below 1 kHz.
enum class MelScale : uint8_t { kHtk, kSlaney };

struct MelOptions {
  // In hertz. The highest is half the sample rate by default.
  double lowest = 0;
  std::optional<double> highest = {};
  // How hertz are turned into mels.
  MelScale scale = MelScale::kHtk;
  // Whether each triangle has an area of 1, and not a height of 1.
  bool normalized = false;
  // A floating dtype.
  DType dtype = DType::kF32;
};

// Triangular filters, [mels, n_fft / 2 + 1]. MatMul(filters, Square(Abs(Stft(...)))) is a mel spectrogram.
Tensor MelFilterBank(int64_t mels, int64_t n_fft, double sample_rate, const MelOptions& options = {});

}  // namespace spool
