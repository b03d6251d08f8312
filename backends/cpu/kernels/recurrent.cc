// LSTM and GRU layers, and their gradients. The weight is packed once for all the times, and threads share the batch,
// whose sequences never meet.
#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/kernel_table.h>
#include <spool/backends/cpu/kernels/gemm.h>
#include <spool/base/message.h>
#include <spool/ops/attributes.h>

#include <algorithm>

namespace spool::internal {
namespace {

template <class T>
class RecurrentLayer {
 public:
  explicit RecurrentLayer(const CpuKernelCall& call)
      : call_(call),
        simd_(call.device().simd()),
        times_(call.input(0).shape()[0]),
        batch_(call.input(0).shape()[1]),
        units_(call.input(1).shape()[1]),
        reverse_(call.attr(attr::kReverse)) {}

 protected:
  // Calls work(the packed weight, the first sequence, how many, scratch space) on each thread.
  absl::Status Share(MatrixView<T> weight, int64_t k, int64_t n,
                     absl::FunctionRef<void(const Panels<T>&, int64_t, int64_t, T*)> work) const {
    const CpuDevice& device = call_.device();
    const int64_t strips = DivideUp(batch_, 4);
    const int tasks = device.TasksFor(strips, times_ * GemmCost(4, n, k + 64));
    const Scratch<T> packed(device, 1, Panels<T>::SizeFor(k, n));
    const Scratch<T> scratch(device, tasks, 10 * units_);
    for (const absl::Status& status : {packed.status(), scratch.status()}) SPOOL_RETURN_IF_ERROR(status);
    const Panels<T> panels{packed[0], k, n};
    panels.Pack(simd_.of<T>(), weight, 0, k);
    device.Spread(tasks, strips, [&](int task, int64_t begin, int64_t end) {
      work(panels, 4 * begin, std::min(4 * end, batch_) - 4 * begin, scratch[task]);
    });
    return absl::OkStatus();
  }

  template <class Pointer>
  Pointer At(Pointer array, int64_t turn, int64_t sequence, int64_t gates = 1) const {
    return array + ((reverse_ ? times_ - 1 - turn : turn) * batch_ + sequence) * gates * units_;
  }

  // On `rows` rows of units. A third input is added to the result.
  void Map(const OpDef& op, int64_t rows, T* out, std::initializer_list<const void*> in) const {
    (in.size() == 3 ? simd_.Summed(op, DTypeOf<T>()) : simd_.Elementwise(op, DTypeOf<T>()))(rows * units_, out,
                                                                                            in.begin());
  }

  void Activate(const OpDef& op, int64_t rows, T* values, T* slopes, const T* at) const {
    simd_.Activation(op, /*paired=*/true, DTypeOf<T>())(rows * units_, values, slopes, {at, nullptr, nullptr, false});
  }

  const CpuKernelCall& call_;
  const SimdKernels& simd_;
  int64_t times_;
  int64_t batch_;
  int64_t units_;
  bool reverse_;
};

template <class T>
class LstmLayer : public RecurrentLayer<T> {
 public:
  using RecurrentLayer<T>::RecurrentLayer;

  absl::Status Forward() const {
    return Share({call_.template in<T>(1), 1, units_}, units_, 4 * units_,
                 [&](const Panels<T>& weight, int64_t first, int64_t rows, T* gates) {
                   for (int64_t turn = 0; turn < times_; ++turn) {
                     T* const sums = At(call_.template out<T>(2), turn, first, 4);
                     const T* const last_hiddens = turn > 0 ? At(call_.template out<T>(0), turn - 1, first)
                                                            : call_.template in<T>(2) + first * units_;
                     const T* const last_cells = turn > 0 ? At(call_.template out<T>(1), turn - 1, first)
                                                          : call_.template in<T>(3) + first * units_;
                     std::copy_n(At(call_.template in<T>(0), turn, first, 4), rows * 4 * units_, sums);
                     weight.Multiply(simd_.template of<T>(), {.m = rows,
                                                              .a = last_hiddens,
                                                              .a_stride = units_,
                                                              .c = sums,
                                                              .c_stride = 4 * units_,
                                                              .accumulate = true});
                     for (int64_t row = 0; row < rows; ++row) {
                       Advance(sums + row * 4 * units_, last_cells + row * units_, gates,
                               At(call_.template out<T>(0), turn, first + row),
                               At(call_.template out<T>(1), turn, first + row));
                     }
                   }
                 });
  }

  absl::Status Backward() const {
    return Share(
        {call_.template in<T>(1), units_, 1}, 4 * units_, units_,
        [&](const Panels<T>& weight, int64_t first, int64_t rows, T* scratch) {
          T* const of_hiddens = call_.template out<T>(1) + first * units_;
          T* const of_cells = call_.template out<T>(2) + first * units_;
          std::fill_n(of_hiddens, rows * units_, T{0});
          std::fill_n(of_cells, rows * units_, T{0});
          for (int64_t turn = times_ - 1; turn >= 0; --turn) {
            T* const of_sums = At(call_.template out<T>(0), turn, first, 4);
            const T* const last_cells =
                turn > 0 ? At(call_.template in<T>(3), turn - 1, first) : call_.template in<T>(2) + first * units_;
            Map(ops::kAdd, rows, of_hiddens, {of_hiddens, At(call_.template in<T>(4), turn, first)});
            Map(ops::kAdd, rows, of_cells, {of_cells, At(call_.template in<T>(5), turn, first)});
            for (int64_t row = 0; row < rows; ++row) {
              Retreat(At(call_.template in<T>(0), turn, first + row, 4), last_cells + row * units_,
                      At(call_.template in<T>(3), turn, first + row), of_hiddens + row * units_, scratch,
                      of_cells + row * units_, of_sums + row * 4 * units_);
            }
            if (call_.num_inputs() == 7)
              Map(ops::kAdd, 4 * rows, of_sums, {of_sums, At(call_.template in<T>(6), turn, first, 4)});
            weight.Multiply(simd_.template of<T>(),
                            {.m = rows, .a = of_sums, .a_stride = 4 * units_, .c = of_hiddens, .c_stride = units_});
          }
        });
  }

 private:
  using Base = RecurrentLayer<T>;
  using Base::At, Base::Activate, Base::Map, Base::Share, Base::call_, Base::simd_, Base::times_, Base::units_;

  // In the order of their sums.
  enum Gate { kAdmit, kKeep, kCandidate, kEmit, kCell };

  void Advance(const T* sums, const T* last_cell, T* gates, T* hidden, T* cell) const {
    const auto gate = [&](Gate which) { return gates + which * units_; };
    Map(ops::kSigmoid, 2, gate(kAdmit), {sums});
    Map(ops::kTanh, 1, gate(kCandidate), {sums + kCandidate * units_});
    Map(ops::kSigmoid, 1, gate(kEmit), {sums + kEmit * units_});
    Map(ops::kMul, 1, cell, {gate(kAdmit), gate(kCandidate)});
    Map(ops::kMul, 1, cell, {gate(kKeep), last_cell, cell});
    Map(ops::kTanh, 1, hidden, {cell});
    Map(ops::kMul, 1, hidden, {gate(kEmit), hidden});
  }

  // Turns `of_cell` into the cotangent of the cell before.
  void Retreat(const T* sums, const T* last_cell, const T* cell, const T* of_hidden, T* scratch, T* of_cell,
               T* of_sums) const {
    const auto gate = [&](Gate which) { return scratch + which * units_; };
    const auto slope = [&](Gate which) { return scratch + (kCell + 1 + which) * units_; };
    Activate(ops::kSigmoid, 2, gate(kAdmit), slope(kAdmit), sums);
    Activate(ops::kTanh, 1, gate(kCandidate), slope(kCandidate), sums + kCandidate * units_);
    Activate(ops::kSigmoid, 1, gate(kEmit), slope(kEmit), sums + kEmit * units_);
    Activate(ops::kTanh, 1, gate(kCell), slope(kCell), cell);

    Map(ops::kChainProduct, 1, gate(kEmit), {of_hidden, gate(kEmit)});
    Map(ops::kChainProduct, 1, of_cell, {gate(kEmit), slope(kCell), of_cell});
    Map(ops::kChainProduct, 1, of_sums + kAdmit * units_, {of_cell, gate(kCandidate)});
    Map(ops::kChainProduct, 1, of_sums + kKeep * units_, {of_cell, last_cell});
    Map(ops::kChainProduct, 1, of_sums + kCandidate * units_, {of_cell, gate(kAdmit)});
    Map(ops::kChainProduct, 1, of_sums + kEmit * units_, {of_hidden, gate(kCell)});
    Map(ops::kChainProduct, 4, of_sums, {of_sums, slope(kAdmit)});
    Map(ops::kChainProduct, 1, of_cell, {of_cell, gate(kKeep)});
  }
};

template <class T>
class GruLayer : public RecurrentLayer<T> {
 public:
  using RecurrentLayer<T>::RecurrentLayer;

  absl::Status Forward() const {
    return Share({call_.template in<T>(1), 1, units_}, units_, 3 * units_,
                 [&](const Panels<T>& weight, int64_t first, int64_t rows, T* gates) {
                   for (int64_t turn = 0; turn < times_; ++turn) {
                     const T* const before = turn > 0 ? At(call_.template out<T>(0), turn - 1, first)
                                                      : call_.template in<T>(3) + first * units_;
                     T* const sums = At(call_.template out<T>(1), turn, first, 3);
                     weight.Multiply(simd_.template of<T>(), {.m = rows,
                                                              .a = before,
                                                              .a_stride = units_,
                                                              .c = sums,
                                                              .c_stride = 3 * units_,
                                                              .bias = call_.template in<T>(2)});
                     for (int64_t row = 0; row < rows; ++row) {
                       Advance(At(call_.template in<T>(0), turn, first + row, 3), sums + row * 3 * units_,
                               before + row * units_, gates, At(call_.template out<T>(0), turn, first + row));
                     }
                   }
                 });
  }

  absl::Status Backward() const {
    return Share({call_.template in<T>(1), units_, 1}, 3 * units_, units_,
                 [&](const Panels<T>& weight, int64_t first, int64_t rows, T* scratch) {
                   T* const of_hiddens = call_.template out<T>(2) + first * units_;
                   std::fill_n(of_hiddens, rows * units_, T{0});
                   for (int64_t turn = times_ - 1; turn >= 0; --turn) {
                     T* const of_sums = At(call_.template out<T>(1), turn, first, 3);
                     Map(ops::kAdd, rows, of_hiddens, {of_hiddens, At(call_.template in<T>(4), turn, first)});
                     for (int64_t row = first; row < first + rows; ++row) {
                       Retreat(At(call_.template in<T>(0), turn, row, 3), At(call_.template in<T>(2), turn, row, 3),
                               At(call_.template in<T>(3), turn, row), scratch, call_.template out<T>(2) + row * units_,
                               At(call_.template out<T>(0), turn, row, 3), At(call_.template out<T>(1), turn, row, 3));
                     }
                     if (call_.num_inputs() == 6)
                       Map(ops::kAdd, 3 * rows, of_sums, {of_sums, At(call_.template in<T>(5), turn, first, 3)});
                     weight.Multiply(simd_.template of<T>(), {.m = rows,
                                                              .a = of_sums,
                                                              .a_stride = 3 * units_,
                                                              .c = of_hiddens,
                                                              .c_stride = units_,
                                                              .accumulate = true});
                   }
                 });
  }

 private:
  using Base = RecurrentLayer<T>;
  using Base::At, Base::Activate, Base::Map, Base::Share, Base::call_, Base::simd_, Base::times_, Base::units_;

  // In the order of their sums.
  enum Gate { kReset, kUpdate, kCandidate, kNumGates };

  void Advance(const T* from_input, const T* from_hidden, const T* before, T* gates, T* hidden) const {
    const auto gate = [&](Gate which) { return gates + which * units_; };
    Map(ops::kAdd, 2, gates, {from_input, from_hidden});
    Map(ops::kSigmoid, 2, gates, {gates});
    Map(ops::kMul, 1, gate(kCandidate),
        {gate(kReset), from_hidden + kCandidate * units_, from_input + kCandidate * units_});
    Map(ops::kTanh, 1, gate(kCandidate), {gate(kCandidate)});
    Map(ops::kSub, 1, hidden, {before, gate(kCandidate)});
    Map(ops::kMul, 1, hidden, {gate(kUpdate), hidden, gate(kCandidate)});
  }

  // Leaves in `of_hidden` the part of the cotangent of the state before that does not pass through the weight.
  void Retreat(const T* from_input, const T* from_hidden, const T* before, T* scratch, T* of_hidden, T* of_input,
               T* of_sums) const {
    const auto gate = [&](Gate which) { return scratch + which * units_; };
    const auto slope = [&](Gate which) { return gate(which) + kNumGates * units_; };
    T* const arguments = slope(kNumGates);
    T* const of_candidate = of_input + kCandidate * units_;
    const T* const recalled = from_hidden + kCandidate * units_;
    Map(ops::kAdd, 2, arguments, {from_input, from_hidden});
    Activate(ops::kSigmoid, 2, gate(kReset), slope(kReset), arguments);
    Map(ops::kMul, 1, arguments, {gate(kReset), recalled, from_input + kCandidate * units_});
    Activate(ops::kTanh, 1, gate(kCandidate), slope(kCandidate), arguments);

    // One minus the update gate would lose its digits where that is nearly one.
    Map(ops::kNeg, 1, of_candidate, {arguments + kUpdate * units_});
    Map(ops::kSigmoid, 1, of_candidate, {of_candidate});
    Map(ops::kChainProduct, 1, of_candidate, {of_hidden, of_candidate});
    Map(ops::kChainProduct, 1, of_candidate, {of_candidate, slope(kCandidate)});
    Map(ops::kSub, 1, gate(kCandidate), {before, gate(kCandidate)});
    Map(ops::kChainProduct, 1, of_input + kUpdate * units_, {of_hidden, gate(kCandidate)});
    Map(ops::kChainProduct, 1, of_input + kReset * units_, {of_candidate, recalled});
    Map(ops::kChainProduct, 2, of_input, {of_input, slope(kReset)});
    std::copy_n(of_input, 2 * units_, of_sums);
    Map(ops::kChainProduct, 1, of_sums + kCandidate * units_, {of_candidate, gate(kReset)});
    Map(ops::kChainProduct, 1, of_hidden, {of_hidden, gate(kUpdate)});
  }
};

}  // namespace

absl::Status LstmKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) {
    return call.def().id == ops::kLstmId ? LstmLayer<T>(call).Forward() : LstmLayer<T>(call).Backward();
  });
}

absl::Status GruKernel(const CpuKernelCall& call) {
  return WithFloatType(call.output().dtype(), [&]<class T>(T) {
    return call.def().id == ops::kGruId ? GruLayer<T>(call).Forward() : GruLayer<T>(call).Backward();
  });
}

}  // namespace spool::internal
