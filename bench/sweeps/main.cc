// Sweeps of matrix products against BLAS libraries, and of convolutions and reductions against libtorch.
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/spool.h>

#include <absl/strings/str_format.h>

#include <dlfcn.h>
#include <random>

#include "race.h"
#include "torch_jobs.h"

namespace spool::bench {
namespace {

template <class T>
using BlasProduct = void(int order, int a_layout, int b_layout, int m, int n, int k, T alpha, const T* a, int a_stride,
                         const T* b, int b_stride, T beta, T* c, int c_stride);

// Powers of two and odd sizes, as cubes and in seeded mixtures.
std::vector<std::array<int, 3>> ProductSizes() {
  constexpr int kSides[] = {1, 2, 3, 7, 16, 31, 64, 127, 256, 513, 1024, 2048};
  std::vector<std::array<int, 3>> sizes;
  for (const int side : kSides) sizes.push_back({side, side, side});
  std::mt19937 engine(0);
  const auto side = [&] { return kSides[engine() % std::size(kSides)]; };
  while (sizes.size() < 100) sizes.push_back({side(), side(), side()});
  return sizes;
}

// Both sides write to memory that is there already, so Spool's is its kernel and not the op.
template <class T>
void SweepProducts(const std::vector<void*>& libraries, const char* function) {
  constexpr int kRowMajor = 101;
  constexpr int kAsItIs = 111;
  constexpr DType kDType = DTypeOf<T>();
  Score score(absl::StrFormat("products in %s", std::string(ToString(kDType))));
  Generator rng(0);
  const auto elements = [](const Tensor& x) { return static_cast<T*>(cast<StridedHandle>(x.handle())->data()); };
  for (const std::array<int, 3>& size : ProductSizes()) {
    const int m = size[0];
    const int n = size[1];
    const int k = size[2];
    const Tensor all[] = {RandomUniform({m, k}, rng, {.dtype = kDType}), RandomUniform({k, n}, rng, {.dtype = kDType}),
                          RandomUniform({m, n}, rng, {.dtype = kDType})};
    T* const a = elements(all[0]);
    T* const b = elements(all[1]);
    T* const c = elements(all[2]);
    for (int turned = 0; turned < 4; ++turned) {
      const int a_turned = turned / 2;
      const int b_turned = turned % 2;
      const internal::Gemm<T> product{
          m, n, k, {a, a_turned ? 1 : k, a_turned ? m : 1}, {b, b_turned ? 1 : n, b_turned ? k : 1}, c, n};
      std::vector<Job> jobs = {[&, &cpu = DefaultCpu().cpu()] { Multiply(cpu, product).IgnoreError(); }};
      for (void* library : libraries) {
        jobs.emplace_back([=, multiply = reinterpret_cast<BlasProduct<T>*>(dlsym(library, function))] {
          multiply(kRowMajor, kAsItIs + a_turned, kAsItIs + b_turned, m, n, k, 1, a, a_turned ? m : k, b,
                   b_turned ? k : n, 0, c, n);
        });
      }
      score.Add(absl::StrFormat("%s m=%d n=%d k=%d %c%c", std::string(ToString(kDType)), m, n, k, "NT"[a_turned],
                                "NT"[b_turned]),
                2.0 * m * n * k, jobs);
    }
  }
}

void SweepConvolutions(const TorchJobs& torch, const char* network, const std::vector<ConvLayer>& layers) {
  Score score(absl::StrFormat("the convolutions of %s", network));
  Generator rng(0);
  for (const ConvLayer& layer : layers) {
    for (const int64_t batch : {1, 8}) {
      const Tensor x = RandomUniform({batch, layer.channels, layer.side, layer.side}, rng);
      const Tensor w = RandomUniform({layer.filters, layer.channels / layer.groups, layer.kernel, layer.kernel}, rng);
      const ConvOptions options{.stride = layer.stride, .padding = layer.kernel / 2, .groups = layer.groups};
      const auto of_input = Vjp([&](const Tensor& varied) { return Conv(varied, w, options); }, x);
      const auto of_weight = Vjp([&](const Tensor& varied) { return Conv(x, varied, options); }, w);
      const Tensor& g = of_input.value;
      const auto add = [&](const char* pass_name, ConvPass pass, const Job& job) {
        score.Add(
            absl::StrFormat("%dx%d->%d at %d, %dx%d/%d%s, %s", batch, layer.channels, layer.filters, layer.side,
                            layer.kernel, layer.kernel, layer.stride, layer.groups > 1 ? " depthwise" : "", pass_name),
            2.0 * static_cast<double>(g.size() * w.size()) / static_cast<double>(layer.filters),
            {job, torch.convolve(layer, batch, pass)});
      };
      add("forward", ConvPass::kForward, [&] { Conv(x, w, options); });
      add("of input", ConvPass::kOfInput, [&] { of_input.pullback(g); });
      add("of weight", ConvPass::kOfWeight, [&] { of_weight.pullback(g); });
    }
  }
}

std::vector<ConvLayer> ResNet18() {
  std::vector<ConvLayer> layers = {{3, 64, 224, 7, 2}, {64, 64, 56, 3, 1}};
  for (int64_t channels = 64, side = 56; channels < 512; channels *= 2, side /= 2) {
    layers.insert(layers.end(), {{channels, 2 * channels, side, 3, 2},
                                 {channels, 2 * channels, side, 1, 2},
                                 {2 * channels, 2 * channels, side / 2, 3, 1}});
  }
  return layers;
}

std::vector<ConvLayer> MobileNet() {
  std::vector<ConvLayer> layers = {{3, 32, 224, 3, 2}, {32, 32, 112, 3, 1, 32}, {32, 64, 112, 1, 1}};
  for (int64_t channels = 64, side = 112; channels < 1024; channels *= 2, side /= 2) {
    const int64_t more = 2 * channels;
    layers.insert(layers.end(), {{channels, channels, side, 3, 2, channels},
                                 {channels, more, side / 2, 1, 1},
                                 {more, more, side / 2, 3, 1, more},
                                 {more, more, side / 2, 1, 1}});
  }
  return layers;
}

void SweepReductions(const TorchJobs& torch) {
  Score score("reductions");
  Generator rng(0);
  const std::vector<int64_t> shapes[] = {{100},         {1 << 22},     {64, 10},        {127, 255},
                                         {1024, 1024},  {4, 100'000},  {100'000, 4},    {8191, 33},
                                         {16, 64, 128}, {33, 65, 129}, {32, 64, 28, 28}};
  for (const std::vector<int64_t>& shape : shapes) {
    const Tensor x = RandomUniform(shape, rng);
    for (int axis = 0; axis < x.rank(); ++axis) {
      for (const bool sum : {true, false}) {
        score.Add(absl::StrFormat("%s of %s along %d", sum ? "Sum" : "Max", ToString(x.shape()), axis), 0,
                  {[&] { sum ? Sum(x, axis) : Max(x, axis); }, torch.reduce(shape, axis, sum)});
      }
    }
  }
}

int Run(std::string_view sweep, absl::Span<char*> paths) {
  std::vector<void*> libraries;
  for (const char* path : paths) {
    libraries.push_back(dlopen(path, RTLD_NOW | RTLD_LOCAL));
    if (libraries.back() == nullptr ||
        dlsym(libraries.back(), sweep == "products" ? "cblas_sgemm" : "kTorchJobs") == nullptr) {
      std::fprintf(stderr, "%s\n", dlerror());  // NOLINT(concurrency-mt-unsafe)
      return 1;
    }
  }
  if (sweep == "products") {
    SweepProducts<float>(libraries, "cblas_sgemm");
    SweepProducts<double>(libraries, "cblas_dgemm");
    return 0;
  }
  const auto& torch = *static_cast<const TorchJobs*>(dlsym(libraries[0], "kTorchJobs"));
  if (sweep == "reductions") {
    SweepReductions(torch);
    return 0;
  }
  SweepConvolutions(torch, "ResNet-18", ResNet18());
  SweepConvolutions(torch, "MobileNet", MobileNet());
  return 0;
}

}  // namespace
}  // namespace spool::bench

int main(int argc, char** argv) {
  const std::string_view sweep = argc > 2 ? argv[1] : "";
  if (sweep == "products" || sweep == "convolutions" || sweep == "reductions")
    return spool::bench::Run(sweep, absl::MakeSpan(argv + 2, argc - 2));
  std::fputs(
      "Usage: spool_sweeps products BLAS_LIBRARY...\n       spool_sweeps convolutions|reductions TORCH_JOBS_LIBRARY\n",
      stderr);
  return 2;
}
