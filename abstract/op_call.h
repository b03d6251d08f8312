// OpCall: runs one op in the current context, with errors carried in its results.
#pragma once

#include <spool/abstract/context.h>

namespace spool {

// Borrows its lvalue inputs, which must outlive the call to Run:
//
//   return OpCall(ops::kPermute, x).Set(attr::kOrder, {1, 0}).Run();
class OpCall {
 public:
  // Starts a call of `def`, with its first inputs.
  template <class... Inputs>
  explicit OpCall(const OpDef& def, Inputs&&... inputs) : op_(CurrentContext().CreateOperation()) {
    op_->Reset(def);
    (Add(std::forward<Inputs>(inputs)), ...);
  }

  // These append inputs.
  OpCall& Add(TensorArg&& input) {
    op_->AddInputArg(std::move(input));
    return *this;
  }
  OpCall& AddAll(absl::Span<const Tensor> inputs) {
    for (const Tensor& input : inputs) Add(input);
    return *this;
  }
  // These set attributes.
  template <class T>
  OpCall& Set(const Attr<T>& key, const std::type_identity_t<T>& value) {
    op_->SetAttr(key, value);
    return *this;
  }
  OpCall& SetAll(Attrs attrs) {
    op_->SetAttrs(attrs);
    return *this;
  }
  // Sets only those that the op declares.
  OpCall& SetDeclared(Attrs attrs);

  // The first input so far that carries an error, or an undefined tensor.
  Tensor FirstError() const;

  // If an input carries an error, every result carries that one.
  void Run(absl::Span<Tensor> outputs);
  Tensor Run() {
    Tensor output;
    Run({&output, 1});
    return output;
  }

 private:
  OperationPtr op_;
};

}  // namespace spool
