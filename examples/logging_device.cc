// A custom device that prints each op, and has another device run it.
#include <spool/spool.h>

#include <iostream>
#include <utility>
#include <vector>

namespace {

using spool::Device;
using spool::Tensor;

// A tensor of the logging device: one of the device below, under another name.
class LoggedHandle final : public spool::AbstractTensorHandle {
 public:
  static constexpr spool::Kind kKind{"LoggedHandle"};
  static bool classof(const AbstractTensorHandle* handle) { return &handle->kind() == &kKind; }

  LoggedHandle(Device device, const Tensor& below) : AbstractTensorHandle(kKind, below.spec(), device), below_(below) {}

  const Tensor& below() const { return below_; }

  absl::Status status() const override { return below_.status(); }
  bool pending() const override { return below_.handle()->pending(); }
  absl::Status CopyToHost(void* destination) const override { return below_.handle()->CopyToHost(destination); }

 private:
  Tensor below_;
};

class LoggingDevice final : public spool::CustomDevice {
 public:
  static constexpr spool::Kind kKind{"LoggingDevice", &CustomDevice::kKind};

  LoggingDevice(Device name, Device below) : CustomDevice(kKind, name), below_(below) {}

  absl::Status Execute(const spool::AbstractOperation& op, absl::Span<Tensor> outputs) override {
    std::vector<Tensor> inputs;
    for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(Unwrap(op.input(i)));
    if (absl::Status status = Forward(op, below_, inputs, outputs); !status.ok()) return status;

    std::cout << device() << ": " << op.def().name << '(';
    for (const Tensor& input : inputs) std::cout << (&input != inputs.data() ? ", " : "") << input.spec();
    std::cout << ") " << ToString(op.attrs()) << " ->";
    for (Tensor& output : outputs) {
      std::cout << ' ' << output.spec();
      output = Wrap(output);
    }
    std::cout << '\n';
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> CopyIn(const Tensor& x) override { return Wrap(ToDevice(x, below_)); }
  absl::StatusOr<Tensor> CopyOut(const Tensor& x, Device destination) override {
    return ToDevice(Unwrap(x), destination);
  }

 private:
  Tensor Wrap(const Tensor& x) const { return CarriesError(x) ? x : spool::MakeTensor<LoggedHandle>(device(), x); }

  // A C++ scalar is on no device, and goes through as it is.
  static Tensor Unwrap(const Tensor& x) {
    const auto* logged = spool::dyn_cast<LoggedHandle>(x.handle());
    return logged != nullptr ? logged->below() : x;
  }

  Device below_;
};

}  // namespace

int main() {
  LoggingDevice logger("log:0", "cpu");
  if (const absl::Status added = AddDevice(logger); !added.ok()) {
    std::cerr << added.message() << '\n';
    return 1;
  }
  const auto loss = [](const Tensor& x) { return Sum(Square(ToDevice(x, "log:0"))); };
  const Tensor gradient = spool::Grad(loss)(spool::Constant<float>({1, 2, 3}));
  std::cout << "the gradient, on " << gradient.device() << ", is " << gradient << '\n';
  return gradient.ok() ? 0 : 1;
}
