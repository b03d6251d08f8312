#include <spool/abstract/execution/public_call.h>
#include <spool/gradients/step.h>
#include <spool/ops/create.h>

namespace spool {

const Tensor& Step::g(int i) const {
  if (record_.cotangents.empty()) return Undeclared();
  Tensor& cotangent = record_.cotangents[i];
  if (!cotangent.defined()) cotangent = Zeros(Shape(SizesOf(record_.outputs[i])), record_.outputs[i].dtype);
  return cotangent;
}

const Tensor& Step::Undeclared() const {
  if (!undeclared_.defined()) {
    undeclared_ =
        internal::PublicCall(def().name).Refuse("the rule for ", def().name, " uses a value that is not in its Reads");
  }
  return undeclared_;
}

}  // namespace spool
