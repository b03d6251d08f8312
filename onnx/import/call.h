// Call: one node as it runs, with its inputs and attributes. Whatever does not fit throws a Refusal.
#pragma once

#include <spool/abstract/context.h>
#include <spool/abstract/placement.h>
#include <spool/onnx/format/refusal.h>
#include <spool/onnx/import/program.h>

namespace spool::internal::onnx {

// A tensor, a sequence of them, or nothing.
struct Value {
  Value() = default;
  Value(Tensor its_tensor, bool is_known = false) : tensor(std::move(its_tensor)), known(is_known) {}
  explicit Value(TensorList items) : sequence(std::make_shared<const TensorList>(std::move(items))) {}

  Tensor tensor;
  std::shared_ptr<const TensorList> sequence;
  // Whether it follows from constants and shapes alone. It then lies on the CPU, and no transform tracks it.
  bool known = false;
};

struct Values : PooledVector<Value> {
  using PooledVector<Value>::PooledVector;
  Values(Tensor only) { emplace_back(std::move(only)); }
  explicit Values(absl::Span<const Tensor> tensors) : PooledVector<Value>(tensors.begin(), tensors.end()) {}
};

// While this lasts, ops run on the CPU, below every transform.
class HostScope {
 public:
  HostScope();

 private:
  ContextScope context_;
  DeviceScope device_{Device::Cpu()};
};

// The values of one run of a program.
class Frame {
 public:
  Frame(int num_slots, Device device) : slots_(num_slots), device_(device) {}

  Value& operator[](int slot) { return slots_[slot]; }

  // If a step fails, every output is a tensor that carries the error. It throws only if the inputs are too many or few.
  Values Run(const Block& block, Values inputs);

  // The tensor of `value`, where the program runs.
  Tensor Placed(const Value& value) const;

 private:
  // Gives the error, or an undefined tensor.
  Tensor RunStep(const Step& step);

  PooledVector<Value> slots_;
  Device device_;
};

class Call {
 public:
  // A call `on_host` has only known inputs, and gets them where they are.
  Call(Frame& frame, const Step& step, bool on_host) : frame_(frame), step_(step), on_host_(on_host) {}

  Frame& frame() const { return frame_; }
  int64_t opset() const { return step_.opset; }
  int num_inputs() const { return static_cast<int>(step_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(step_.outputs.size()); }
  bool Wants(int output) const { return output < num_outputs() && step_.outputs[output] != kNoSlot; }

  // Inputs.
  bool Has(int i) const { return value(i).tensor.defined() || value(i).sequence != nullptr; }
  const Value& value(int i) const;
  Tensor x(int i = 0) const;
  // The same, which must have from `least` to `most` axes.
  Tensor x(int i, int least, int most) const;
  Tensor Optional(int i) const { return Has(i) ? x(i) : Tensor(); }
  // Those from `first` on.
  TensorList All(int first = 0) const;
  const TensorList& Sequence(int i) const;

  // The elements of an input. In a trace, it must be known.
  Integers ReadIntegers(int i) const;
  std::vector<double> ReadNumbers(int i) const;
  int64_t ReadInteger(int i) const;
  double ReadNumber(int i) const;

  // Attributes. One without a default is required.
  bool Has(const char* name) const { return Find(name) != nullptr; }
  int64_t Int(const char* name, std::optional<int64_t> otherwise = {}) const { return Get(name, otherwise); }
  bool Flag(const char* name, bool otherwise = false) const { return Int(name, otherwise ? 1 : 0) != 0; }
  double Float(const char* name, std::optional<double> otherwise = {}) const { return Get(name, otherwise); }
  std::string String(const char* name) const { return Get<std::string>(name, {}); }
  template <class T>
  std::vector<T> List(const char* name, std::vector<T> otherwise = {}) const {
    return Get<std::vector<T>>(name, std::move(otherwise));
  }
  // The position of its value among `words`, of which the first is the default.
  int Word(const char* name, std::initializer_list<std::string_view> words) const;
  DType Type(const char* name, std::optional<DType> otherwise = {}) const;
  Tensor TensorAttribute(const char* name) const;
  const Block& Body(const char* name) const;

  // A list that older opsets have as an attribute, and newer ones as input `i`. Empty if it is neither.
  Integers ListOrInput(const char* name, int i) const { return Has(i) ? ReadIntegers(i) : List<int64_t>(name); }

 private:
  const StepAttribute* Find(const char* name) const;

  template <class T>
  T Get(const char* name, std::optional<T> otherwise) const {
    const StepAttribute* attribute = Find(name);
    if (attribute == nullptr && otherwise.has_value()) return *std::move(otherwise);
    const T* given = attribute != nullptr ? std::get_if<T>(&attribute->value) : nullptr;
    if (given == nullptr) RefuseAttribute(name);
    return *given;
  }
  [[noreturn]] static void RefuseAttribute(const char* name);

  Frame& frame_;
  const Step& step_;
  bool on_host_;
};

// `x`, unless it carries an error. For a tensor whose shape is to be used.
Tensor Checked(Tensor x);

// `axis` of a tensor of `rank`, counted from the front.
int AxisOf(int64_t axis, int rank);
// The same for a list that names no axis twice.
Axes AxesOf(const Integers& axes, int rank);

// `x` with axes of size 1 after it, so that its first is `axis` of a tensor of `rank`.
Tensor AlongAxis(const Tensor& x, int64_t axis, int rank);

// `value`, which must be from `least` to 2^31, so that arithmetic on it is safe.
int64_t Bounded(const char* what, int64_t value, int64_t least = 1);

}  // namespace spool::internal::onnx
