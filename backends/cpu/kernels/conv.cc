// Convolution and its two gradients, as matrix products with the patches of one image.
//
// The patch matrix has a row for each input channel and tap, and a column for each output position. It is built for
// one band of output lines at a time, which keeps it in cache however large the image is.
#include <spool/abstract/message.h>
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/elementwise.h>
#include <spool/ops/attributes.h>
#include <spool/ops/windows.h>

#include <algorithm>

namespace spool::internal {
namespace {

// The sizes of one convolution. A "plane" is one group of channels of one image.
struct Geometry {
  Geometry(const CpuKernelCall& call, const Shape& x, const Shape& weight)
      : images(x[0]), groups(call.attr(attr::kGroups)), channels(weight[1]), filters(weight[0] / groups) {
    windows.Resolve(x, weight.From(2), call.attrs()).IgnoreError();  // The shape rule has checked it.
    constexpr int64_t kPatchElements = 1 << 16;
    constexpr int64_t kLeastColumns = 192;
    depth = channels * windows.taps();
    lines = windows.axes[0].output * windows.axes[1].output;
    line = windows.axes[2].output;
    const int64_t wanted_columns = std::max(kPatchElements / std::max<int64_t>(depth, 1), kLeastColumns);
    band_lines = std::min((wanted_columns + line - 1) / line, lines);
    bands = (lines + band_lines - 1) / band_lines;
  }

  int64_t planes() const { return images * groups; }
  int64_t InputOffset(int64_t plane) const { return plane * channels * windows.input_size(); }
  int64_t OutputOffset(int64_t plane, int64_t band) const {
    return plane * filters * windows.output_size() + band * band_lines * line;
  }
  int64_t WeightOffset(int64_t plane) const { return plane % groups * filters * depth; }
  int64_t PlaneCost() const { return GemmCost(filters, windows.output_size(), depth) + depth * windows.output_size(); }

  Windows windows;
  int64_t images;
  int64_t groups;
  int64_t channels;  // In a group, as are the filters.
  int64_t filters;
  int64_t depth;
  int64_t lines;
  int64_t line;
  int64_t band_lines;
  int64_t bands;
};

// One task's patch matrix, and the runs of one channel's elements that fill it.
template <class T>
class Patches {
 public:
  Patches(const Geometry& geometry, const FloatKernels<T>& simd, T* matrix, PatchRun* runs)
      : geometry_(geometry), simd_(simd), matrix_(matrix), runs_(runs) {}

  int64_t columns() const { return columns_; }
  T* data() const { return matrix_; }
  MatrixView<T> view() const { return {matrix_, columns_, 1}; }

  void SelectBand(int64_t band) {
    if (std::exchange(band_, band) == band) return;
    const int64_t first = band * geometry_.band_lines;
    const int64_t count = std::min(geometry_.band_lines, geometry_.lines - first);
    columns_ = count * geometry_.line;
    run_count_ = 0;
    for (int64_t tap = 0; tap < geometry_.windows.taps(); ++tap) AddRuns(tap, first, count);
    // No run covers the padding, so these zeros last for every image.
    std::fill_n(matrix_, geometry_.depth * columns_, T{0});
  }

  void Fill(const T* plane) const {
    for (int64_t channel = 0; channel < geometry_.channels; ++channel) {
      simd_.gather_runs({runs_, run_count_}, stride(), plane + channel * geometry_.windows.input_size(), Rows(channel));
    }
  }

  void AddTo(T* plane) const {
    for (int64_t channel = 0; channel < geometry_.channels; ++channel) {
      simd_.scatter_runs({runs_, run_count_}, stride(), Rows(channel),
                         plane + channel * geometry_.windows.input_size());
    }
  }

 private:
  int64_t stride() const { return geometry_.windows.axes[2].stride; }
  T* Rows(int64_t channel) const { return matrix_ + channel * geometry_.windows.taps() * columns_; }

  void AddRuns(int64_t tap, int64_t first_line, int64_t line_count) {
    const auto& [deep, high, wide] = geometry_.windows.axes;
    const int64_t origin = wide.Source(0, tap % wide.kernel);
    const int64_t begin = origin < 0 ? (wide.stride - 1 - origin) / wide.stride : 0;
    const int64_t end = std::min(wide.output, (wide.input - origin + wide.stride - 1) / wide.stride);
    for (int64_t i = 0; i < line_count && begin < end; ++i) {
      const int64_t z = deep.Source((first_line + i) / high.output, tap / wide.kernel / high.kernel);
      const int64_t y = high.Source((first_line + i) % high.output, tap / wide.kernel % high.kernel);
      if (!deep.Inside(z) || !high.Inside(y)) continue;
      runs_[run_count_++] = {.patch = tap * columns_ + i * wide.output + begin,
                             .image = (z * high.input + y) * wide.input + origin + begin * wide.stride,
                             .count = end - begin};
    }
  }

  const Geometry& geometry_;
  const FloatKernels<T>& simd_;
  T* matrix_;
  PatchRun* runs_;
  size_t run_count_ = 0;
  int64_t band_ = -1;
  int64_t columns_ = 0;
};

// Shares `jobs` among threads, and calls body(begin, end, patches, multiply) with each one's own working space.
template <class T, class Body>
absl::Status WithPatches(const CpuKernelCall& call, const Geometry& g, int64_t jobs, const Body& body) {
  const CpuDevice& device = call.device();
  const int64_t columns = g.band_lines * g.line;
  SPOOL_RETURN_IF_ERROR(CheckShape({g.depth, columns}));
  const int tasks = device.TasksFor(jobs, g.planes() * g.PlaneCost() / jobs);
  const Scratch<T> matrices(device, tasks, g.depth * columns);
  const Scratch<PatchRun> runs(device, tasks, g.windows.taps() * g.band_lines);
  const int64_t longest = std::max({g.depth, g.filters, columns});
  const Scratch<T> packed(device, tasks, Gemm<T>{.n = longest, .k = longest}.ScratchSize());
  for (const absl::Status& status : {matrices.status(), runs.status(), packed.status()}) SPOOL_RETURN_IF_ERROR(status);
  const FloatKernels<T>& simd = device.simd().of<T>();
  device.Spread(tasks, jobs, [&](int task, int64_t begin, int64_t end) {
    Patches<T> patches(g, simd, matrices[task], runs[task]);
    body(begin, end, patches, [&](const Gemm<T>& product) { simd.gemm(product, packed[task]); });
  });
  return absl::OkStatus();
}

template <class T>
absl::Status Conv(const CpuKernelCall& call) {
  const Geometry g(call, call.input(0).shape(), call.input(1).shape());
  const ElementwiseLoop activation = ActivationOf(call);
  return WithPatches<T>(call, g, g.bands * g.planes(), [&](int64_t begin, int64_t end, auto& patches, auto multiply) {
    for (int64_t job = begin; job < end; ++job) {
      const int64_t band = job / g.planes();
      const int64_t plane = job % g.planes();
      patches.SelectBand(band);
      patches.Fill(call.in<T>(0) + g.InputOffset(plane));
      multiply({.m = g.filters,
                .n = patches.columns(),
                .k = g.depth,
                .a = {call.in<T>(1) + g.WeightOffset(plane), g.depth, 1},
                .b = patches.view(),
                .c = call.out<T>() + g.OutputOffset(plane, band),
                .c_stride = g.windows.output_size(),
                .row_bias = call.num_inputs() == 3 ? call.in<T>(2) + plane % g.groups * g.filters : nullptr,
                .activation = activation});
    }
  });
}

template <class T>
absl::Status ConvInputGrad(const CpuKernelCall& call) {
  const Geometry g(call, call.output().shape(), call.input(1).shape());
  return WithPatches<T>(call, g, g.planes(), [&](int64_t begin, int64_t end, auto& patches, auto multiply) {
    std::fill(call.out<T>() + g.InputOffset(begin), call.out<T>() + g.InputOffset(end), T{0});
    for (int64_t band = 0; band < g.bands; ++band) {
      patches.SelectBand(band);
      for (int64_t plane = begin; plane < end; ++plane) {
        multiply({.m = g.depth,
                  .n = patches.columns(),
                  .k = g.filters,
                  .a = {call.in<T>(1) + g.WeightOffset(plane), 1, g.depth},
                  .b = {call.in<T>(0) + g.OutputOffset(plane, band), g.windows.output_size(), 1},
                  .c = patches.data(),
                  .c_stride = patches.columns()});
        patches.AddTo(call.out<T>() + g.InputOffset(plane));
      }
    }
  });
}

// The images are cut into parts by their number alone, so that the sum does not depend on the threads.
template <class T>
absl::Status ConvWeightGrad(const CpuKernelCall& call) {
  const Geometry g(call, call.input(0).shape(), call.output().shape());
  const int64_t size = call.output().size();
  const auto parts = static_cast<int>(std::clamp<int64_t>(g.images / 4, 1, 8));
  const Scratch<T> sums(call.device(), parts, size);
  SPOOL_RETURN_IF_ERROR(sums.status());
  SPOOL_RETURN_IF_ERROR(WithPatches<T>(call, g, parts, [&](int64_t begin, int64_t end, auto& patches, auto multiply) {
    for (int64_t part = begin; part < end; ++part) {
      std::fill_n(sums[part], size, T{0});
      const auto first_plane = [&](int64_t of_part) { return g.images * of_part / parts * g.groups; };
      for (int64_t band = 0; band < g.bands; ++band) {
        patches.SelectBand(band);
        for (int64_t plane = first_plane(part); plane < first_plane(part + 1); ++plane) {
          patches.Fill(call.in<T>(0) + g.InputOffset(plane));
          multiply({.m = g.filters,
                    .n = g.depth,
                    .k = patches.columns(),
                    .a = {call.in<T>(1) + g.OutputOffset(plane, band), g.windows.output_size(), 1},
                    .b = patches.view().Transposed(),
                    .c = sums[part] + g.WeightOffset(plane),
                    .c_stride = g.depth,
                    .accumulate = true});
        }
      }
    }
  }));
  T* out = call.out<T>();
  std::copy_n(sums[0], size, out);
  for (int part = 1; part < parts; ++part) std::transform(out, out + size, sums[part], out, std::plus<T>());
  return absl::OkStatus();
}

}  // namespace

absl::Status ConvKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return Conv<T>(call); });
}

absl::Status ConvInputGradKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return ConvInputGrad<T>(call); });
}

absl::Status ConvWeightGradKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) { return ConvWeightGrad<T>(call); });
}

}  // namespace spool::internal
