// Attributes: the arguments of an op that are not tensors.
#pragma once

#include <spool/abstract/resource.h>
#include <spool/abstract/shape.h>

#include <absl/types/span.h>

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <variant>

namespace spool {

class AbstractFunction;
using FunctionPtr = std::shared_ptr<const AbstractFunction>;

using AttrValue = std::variant<bool, int64_t, double, DType, Dims, std::string, FunctionPtr, ResourcePtr>;

// Identifies an attribute by its address.
struct AttrKey {
  const char* name;
  // The alternative of AttrValue that the attribute holds.
  size_t type;
};

namespace internal {

template <class T, size_t kIndex = 0>
constexpr size_t AttrTypeOf() {
  if constexpr (std::is_same_v<T, std::variant_alternative_t<kIndex, AttrValue>>) {
    return kIndex;
  } else {
    return AttrTypeOf<T, kIndex + 1>();
  }
}

}  // namespace internal

// Declares an attribute:  inline constexpr Attr<double> kSlope("slope");
template <class T>
struct Attr : AttrKey {
  constexpr explicit Attr(const char* attr_name) : AttrKey{attr_name, internal::AttrTypeOf<T>()} {}
  Attr(const Attr&) = delete;
  Attr& operator=(const Attr&) = delete;
};

struct Attribute {
  template <class Value>
  Attribute(const AttrKey* its_key, Value&& its_value) : key(its_key), value(std::forward<Value>(its_value)) {}

  const AttrKey* key;
  AttrValue value;
};

// A view of the attributes of one op.
class Attrs {
 public:
  Attrs() = default;
  explicit Attrs(absl::Span<const Attribute> list) : list_(list) {}

  const Attribute* begin() const { return list_.begin(); }
  const Attribute* end() const { return list_.end(); }
  size_t size() const { return list_.size(); }

  // Null if it is not set.
  const AttrValue* Find(const AttrKey& key) const {
    for (const Attribute& attribute : list_) {
      if (attribute.key == &key) return &attribute.value;
    }
    return nullptr;
  }

  // Zero or empty if it is not set. An op is refused before it runs if it lacks an attribute that it declares.
  template <class T>
  const T& operator[](const Attr<T>& key) const {
    if (const T* value = std::get_if<T>(Find(key))) return *value;
    static const T unset{};
    return unset;
  }

 private:
  absl::Span<const Attribute> list_;
};

// "{axis=1, shape=[2,3]}".
std::string ToString(Attrs attrs);

namespace internal {

// Tells the resources among `attrs` that their op will not run.
void AbandonResources(Attrs attrs, const absl::Status& cause);

}  // namespace internal

}  // namespace spool
