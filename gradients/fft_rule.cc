// The transpose of a Fourier transform is its inverse, with the same scale.
#include <spool/abstract/op_call.h>
#include <spool/gradients/rule.h>
#include <spool/ops/attributes.h>
#include <spool/ops/fft/fft_op.h>
#include <spool/ops/math.h>

namespace spool::internal {
namespace {

// The inverse counts most entries of a real signal's spectrum twice, and the forward transform once.
Tensor TransposedFft(const Step& s) {
  const bool inverse = s.attr(attr::kInverse);
  const auto opposite = [&](const Tensor& g) {
    return OpCall(ops::kFft, g).SetAll(s.attrs()).Set(attr::kInverse, !inverse).Run();
  };
  if (!s.attr(attr::kRealSignal)) return opposite(s.g());
  const Tensor counts = Multiplicities(s.attr(attr::kLength), s.dtype(0));
  return inverse ? opposite(s.g()) * counts : opposite(s.g() * Reciprocal(counts));
}

}  // namespace

constinit const GradientRule kFftRule{Reads::kNothing, [](const Step& s) { return TransposedFft(s); }};

}  // namespace spool::internal
