// isa, cast and dyn_cast, from a kind tag and without compiler RTTI.
//
// A class joins in by passing its own Kind to its base and by defining `classof`:
//
//   class Logger final : public DecoratorContext {
//    public:
//     static constexpr Kind kKind{"Logger", &DecoratorContext::kKind};
//     static bool classof(const AbstractContext* context) { return context->kind().Is(kKind); }
//   };
#pragma once

#include <type_traits>

namespace spool {

// Names a class. Kinds are compared by address, so those that users add cannot collide.
struct Kind {
  // The name of the class.
  const char* name;
  // The Kind of the base class, or null.
  const Kind* base = nullptr;

  // Whether this is `other`, or derives from it.
  bool Is(const Kind& other) const {
    for (const Kind* kind = this; kind != nullptr; kind = kind->base) {
      if (kind == &other) return true;
    }
    return false;
  }
};

// Whether `object` points to a To. A null pointer does not.
template <class To, class From>
bool isa(const From* object) {
  return object != nullptr && To::classof(object);
}

// Converts a pointer that is known to point to a To.
template <class To, class From>
auto* cast(From* object) {
  return static_cast<std::conditional_t<std::is_const_v<From>, const To, To>*>(object);
}

// Converts a pointer if it points to a To, and gives null otherwise.
template <class To, class From>
auto* dyn_cast(From* object) {
  return isa<To>(object) ? cast<To>(object) : nullptr;
}

}  // namespace spool
