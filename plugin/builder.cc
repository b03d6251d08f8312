#include <spool/abstract/strided_handle.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/ops/op_list.h>
#include <spool/plugin/builder.h>

namespace spool::internal {

Builder::Builder() : SpoolBuilder(Blank<SpoolBuilder>()) {
  apply = [](SpoolBuilder* self, const SpoolNode* node) {
    auto& builder = static_cast<Builder&>(*self);
    const SpoolNode asked = Completed(node);
    const int64_t listed = asked.outputs != nullptr ? asked.num_outputs : 0;
    const int64_t first = builder.num_values();
    builder.Serve([&] { return builder.Apply(asked, listed == 0 ? 1 : listed); });
    for (int64_t i = 0; i < listed; ++i) asked.outputs[i] = builder.status_.ok() ? first + i : SPOOL_NO_VALUE;
    return builder.status_.ok() ? first : SPOOL_NO_VALUE;
  };
  number = [](SpoolBuilder* self, double given, int64_t dtype) {
    auto& builder = static_cast<Builder&>(*self);
    SpoolValue value = SPOOL_NO_VALUE;
    builder.Serve([&] {
      const absl::StatusOr<DType> known = DTypeFromAbi(dtype);
      if (known.ok()) value = builder.AddConstant(Immediate(given, *known));
      return known.status();
    });
    return value;
  };
  describe = [](SpoolBuilder* self, SpoolValue value) {
    auto& builder = static_cast<Builder&>(*self);
    const SpoolArray* array = &builder.no_array_;
    builder.Serve([&] {
      SPOOL_RETURN_IF_ERROR(builder.CheckValue(value));
      array = &builder.described_.emplace_back(ToAbi(builder.SpecOf(static_cast<ValueId>(value))));
      return absl::OkStatus();
    });
    return array;
  };
}

absl::Status Builder::Call(absl::FunctionRef<int(SpoolError*)> callback) {
  const absl::Status reported = CallPlugin(callback);
  if (thrown_) std::rethrow_exception(thrown_);
  return status_.ok() ? reported : status_;
}

void Builder::Serve(absl::FunctionRef<absl::Status()> request) noexcept {
  try {
    if (status_.ok()) status_ = request();
  } catch (...) {
    thrown_ = std::current_exception();
    status_ = absl::AbortedError("");
  }
}

absl::Status Builder::CheckValue(SpoolValue value) const {
  return value >= 0 && value < num_values() ? absl::OkStatus()
                                            : Invalid("the plugin used ", value, ", which is no value");
}

absl::Status Builder::Apply(const SpoolNode& asked, int64_t num_outputs) {
  if (asked.op == nullptr || num_outputs < 1 || num_outputs > INT32_MAX ||
      (asked.inputs == nullptr && asked.num_inputs > 0) || (asked.attributes == nullptr && asked.num_attributes > 0)) {
    return Invalid("the plugin's SpoolNode needs a struct_size, an op, and the lists that it counts");
  }
  GraphNode node{ops::Find(asked.op), {}};
  if (node.op == nullptr) return absl::NotFoundError(Text("there is no op named ", Quoted(asked.op)));
  if (node.op->uses_variables()) return Invalid("a plugin cannot apply ", asked.op);
  for (int64_t i = 0; i < asked.num_inputs; ++i) {
    SPOOL_RETURN_IF_ERROR(CheckValue(asked.inputs[i]));
    node.inputs.push_back(static_cast<ValueId>(asked.inputs[i]));
  }
  for (int64_t i = 0; i < asked.num_attributes; ++i) {
    const SpoolAttribute attribute = Completed(asked.attributes[i]);
    if (attribute.name == nullptr) return Invalid("attribute ", i, " needs a struct_size and a name");
    absl::StatusOr<AttrValue> value = ValueFromAbi(attribute);
    SPOOL_RETURN_IF_ERROR(value.status());
    SPOOL_RETURN_IF_ERROR(AddAttribute(*node.op, attribute.name, *std::move(value), node.attrs));
  }
  return AddNode(std::move(node), static_cast<int>(num_outputs));
}

}  // namespace spool::internal
