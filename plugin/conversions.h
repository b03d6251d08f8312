// Between the structs of the C ABI and Spool's own types.
#pragma once

#include <spool/abstract/op_def.h>
#include <spool/plugin/abi.h>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace spool::internal {

// A copy in which the fields that the plugin did not know are zero. All are if `given` is null.
template <class Struct>
Struct Completed(const Struct* given) {
  Struct whole = {};
  if (given == nullptr) return whole;
  size_t size = 0;
  std::memcpy(&size, given, sizeof(size));
  std::memcpy(&whole, given, std::min(size / sizeof(void*) * sizeof(void*), sizeof(Struct)));
  return whole;
}

// A struct of Spool's own, with nothing but its size set.
template <class Struct>
Struct Blank() {
  Struct blank = {};
  blank.struct_size = sizeof(Struct);
  return blank;
}

// The text in a buffer that the plugin may have left without an end.
template <size_t kSize>
std::string TextIn(const char (&buffer)[kSize]) {
  return {buffer, std::find(buffer, buffer + kSize, '\0')};
}

// Calls back into a plugin, and gives what it reports.
absl::Status CallPlugin(absl::FunctionRef<int(SpoolError*)> callback);

// Refuses the first callback that is null.
absl::Status RequireCallbacks(std::initializer_list<std::pair<const char*, bool>> names_and_presence);

// Structs, and the list of pointers to them that the ABI passes.
template <class Struct>
class PointerList {
 public:
  Struct& Add(const Struct& entry) { return entries_.emplace_back(entry); }
  const Struct& operator[](size_t i) const { return entries_[i]; }
  int64_t size() const { return std::ssize(entries_); }

  // Valid until the next Add.
  Struct* const* pointers() {
    pointers_.clear();
    for (Struct& entry : entries_) pointers_.push_back(&entry);
    return pointers_.data();
  }

 private:
  PooledVector<Struct> entries_;
  PooledVector<Struct*> pointers_;
};

SpoolArray ToAbi(const TensorSpec& spec, void* data = nullptr);
absl::StatusOr<TensorSpec> SpecFromAbi(const SpoolArray& array);
absl::StatusOr<DType> DTypeFromAbi(int64_t dtype);

// In the order that `op` declares them. They point into `attrs`.
PointerList<SpoolAttribute> ToAbi(const OpDef& op, Attrs attrs);
absl::StatusOr<AttrValue> ValueFromAbi(const SpoolAttribute& attribute);

// Appends the attribute of `op` that has this name. An integer serves for a number.
absl::Status AddAttribute(const OpDef& op, std::string_view name, AttrValue value, std::vector<Attribute>& attrs);

}  // namespace spool::internal
