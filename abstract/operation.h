// AbstractOperation: one op on its way to being executed.
#pragma once

#include <spool/abstract/ambient.h>
#include <spool/abstract/attribute.h>
#include <spool/abstract/function.h>
#include <spool/abstract/op_def.h>
#include <spool/abstract/operand.h>
#include <spool/abstract/wrapper_handle.h>
#include <spool/base/small_vector.h>

#include <absl/status/status.h>
#include <absl/types/span.h>

#include <memory>
#include <string_view>

namespace spool {

class AbstractContext;

// Collects an op, its inputs and its attributes, and executes them in the context that created it. Reset it before
// each use. It belongs to one thread, and must not outlive its context.
class AbstractOperation : public internal::Pooled {
 public:
  AbstractOperation(const AbstractOperation&) = delete;
  AbstractOperation& operator=(const AbstractOperation&) = delete;

  // Its class, for isa, cast and dyn_cast.
  const Kind& kind() const { return *kind_; }
  // The context that created it.
  AbstractContext& context() const { return *context_; }

  // Starts again, with no inputs and no attributes.
  void Reset(const OpDef& def) {
    if (!inputs_.empty() || !attrs_.empty()) Clear();
    def_ = &def;
    origin_ = internal::ambient.origin;
  }
  // The same for the op or registered function called `name`.
  absl::Status Reset(std::string_view name);
  // The same for the op that `other` holds, with its attributes and origin.
  void ResetLike(const AbstractOperation& other) {
    Reset(other.def());
    origin_ = other.origin_;
    if (!other.attrs_.empty()) SetAttrs(other.attrs());
  }

  // These append inputs.
  void AddInput(Tensor input) { AddInputArg(std::move(input)); }
  void AddInputList(absl::Span<const Tensor> inputs);
  // Counts no reference for an lvalue, which must then outlive the call to Execute.
  void AddInputArg(TensorArg&& input) {
    TensorArg& added = inputs_.emplace_back(std::move(input));
    const auto* wrapper = dyn_cast<internal::WrapperHandle>(added.tensor().handle());
    if (wrapper != nullptr && wrapper->left_over()) [[unlikely]] {
      DropLeftovers(added);
    }
  }

  // Sets one attribute, or replaces its value.
  template <class T>
  void SetAttr(const Attr<T>& key, const std::type_identity_t<T>& value) {
    StoreAttr(key, AttrValue(std::in_place_type<T>, value));
  }
  // Sets an attribute that the op declares, by name.
  absl::Status SetAttr(std::string_view name, AttrValue value);
  // Sets all of `attrs`.
  void SetAttrs(Attrs attrs);

  // Runs the op, and fills `outputs` with its results. The status is that of this op's own work; a result may still
  // carry an error from another op that it needed. An input given with its last reference may be used up.
  virtual absl::Status Execute(absl::Span<Tensor> outputs) = 0;

  // The op, the inputs and the attributes that it has been given.
  const OpDef& def() const { return *def_; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  const Tensor& input(int i) const { return inputs_[i].tensor(); }
  TensorArg& input_arg(int i) { return inputs_[i]; }
  Attrs attrs() const { return Attrs(attrs_); }
  template <class T>
  const T& attr(const Attr<T>& key) const {
    return attrs()[key];
  }
  // The public function that the op works for: the op itself, if it was called directly.
  Origin origin() const {
    return origin_.function != nullptr ? origin_ : Origin{def_->name, false, origin_.device, origin_.layer};
  }
  // The device that the op runs on: its first placed input's, else the one given to PlaceOn, else the DeviceScope's.
  Device device() const;

  // What follows is for the authors of contexts.

  // Where the op is to run if none of its inputs is on a device.
  void PlaceOn(Device device) { origin_.device = device; }

  // Replaces the inputs that other threads are computing with their values. Gives the first of those that is an error,
  // or else an undefined tensor.
  Tensor AwaitInputs();

  // In place of running the op, gives all its results the error that `error` carries.
  absl::Status PassOn(const Tensor& error, absl::Span<Tensor> outputs) const;

  // Checks the numbers of inputs and outputs, that the attributes are set, and that every input has a value.
  absl::Status CheckSignature(size_t num_outputs) const;
  // CheckSignature, then the op's shape rule.
  absl::Status InferOutputs(absl::Span<TensorSpec> outputs) const;
  // Runs the op's decomposition in this operation's context.
  absl::Status Decompose(absl::Span<Tensor> outputs) const;
  // The same, but an op with regions hands its inputs to them, and makes its calls through `call`. The inputs must not
  // be touched again.
  absl::Status DecomposeTakingInputs(absl::Span<Tensor> outputs, internal::RegionCall call = internal::CallRegion);
  // Runs the op's `for_complex`, in the current context.
  absl::Status DecomposeComplex(absl::Span<Tensor> outputs) const;
  // Puts the name of the origin before the message.
  absl::Status Blame(const absl::Status& error) const;

  // Destroys it. An OperationPtr does that for you.
  void Release() { delete this; }

 protected:
  // `kind` is the kKind of the most derived class.
  AbstractOperation(const Kind& kind, AbstractContext* context) : kind_(&kind), context_(context) {}
  virtual ~AbstractOperation() = default;

  // Executes `backing`, which has one input for each of these. If it fails, the references that were forwarded to it
  // come back, so that a refused op can be mended and run again.
  absl::Status ExecuteBacking(AbstractOperation& backing, absl::Span<Tensor> outputs) {
    absl::Status status = backing.Execute(outputs);
    if (!status.ok()) [[unlikely]] {
      TakeInputsBack(backing);
    }
    return status;
  }

 private:
  static const OpDef kUnset;

  static void DropLeftovers(TensorArg& input);
  absl::Status RunDecomposed(size_t num_outputs, absl::FunctionRef<void()> run) const;
  void TakeInputsBack(AbstractOperation& backing);
  void Clear();
  void StoreAttr(const AttrKey& key, AttrValue&& value);

  const Kind* kind_;
  AbstractContext* context_;
  const OpDef* def_ = &kUnset;
  Origin origin_;
  internal::SmallVector<TensorArg, 4> inputs_;
  internal::SmallVector<Attribute, 6> attrs_;
};

namespace internal {
TensorList InputsOf(const AbstractOperation& op);
}

// The deleter of owning pointers to contexts and operations.
struct Releaser {
  // Calls its Release.
  template <class T>
  void operator()(T* object) const {
    object->Release();
  }
};

// Owns an operation.
using OperationPtr = std::unique_ptr<AbstractOperation, Releaser>;

}  // namespace spool
