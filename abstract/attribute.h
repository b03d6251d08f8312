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
// Functions are shared, and never change.
using FunctionPtr = std::shared_ptr<const AbstractFunction>;

// The value of an attribute.
using AttrValue = std::variant<bool, int64_t, double, DType, Dims, std::string, FunctionPtr, ResourcePtr>;

// Identifies an attribute by its address.
struct AttrKey {
  // Its name in messages, printed graphs and graph files.
  const char* name;
  // The alternative of AttrValue that the attribute holds.
  size_t type;
  // Whether an op may leave it unset.
  bool has_default = false;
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
//
// A bool, a number or a dtype can have a default:  kSlope("slope", 0.01). Give one to an attribute that is added to an
// op later, so that the graphs that were saved without it still load.
template <class T>
struct Attr : AttrKey {
  // The type of a default. Only a scalar can have one.
  using Default = std::conditional_t<std::is_scalar_v<T>, T, std::monostate>;

  // Without a default, and with one. `attr_name` has static storage.
  constexpr explicit Attr(const char* attr_name) : AttrKey{attr_name, internal::AttrTypeOf<T>()} {}
  constexpr Attr(const char* attr_name, Default value) requires std::is_scalar_v<T>
      : AttrKey{attr_name, internal::AttrTypeOf<T>(), true}, default_value(value) {}
  Attr(const Attr&) = delete;
  Attr& operator=(const Attr&) = delete;

  // It counts only if `has_default` is set.
  Default default_value = {};
};

// One attribute of an op, with its value.
struct Attribute {
  // The value must be of the type that the key declares.
  template <class Value>
  Attribute(const AttrKey* its_key, Value&& its_value) : key(its_key), value(std::forward<Value>(its_value)) {}

  // Which attribute it is.
  const AttrKey* key;
  // What it is set to.
  AttrValue value;
};

// A view of the attributes of one op.
class Attrs {
 public:
  Attrs() = default;
  // `list` must outlive the view.
  explicit Attrs(absl::Span<const Attribute> list) : list_(list) {}

  // The attributes that are set.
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

  // An attribute that is not set gives its default, or else zero or an empty value.
  template <class T>
  const T& operator[](const Attr<T>& key) const {
    if (const T* value = std::get_if<T>(Find(key))) return *value;
    if constexpr (std::is_scalar_v<T>) {
      return key.default_value;
    } else {
      static const T unset{};
      return unset;
    }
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
