#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/plugin/conversions.h>

namespace spool::internal {

namespace {

// By their codes in abi.h.
constexpr DType kAbiDTypes[] = {DType::kBool, DType::kU8,  DType::kI32, DType::kI64, DType::kF16, DType::kBF16,
                                DType::kF32,  DType::kF64, DType::kI8,  DType::kC64, DType::kC128};
static_assert(std::size(kAbiDTypes) == kNumDTypes && kAbiDTypes[SPOOL_C128] == DType::kC128);

int64_t CodeInAbi(DType dtype) { return std::ranges::find(kAbiDTypes, dtype) - kAbiDTypes; }

}  // namespace

static_assert(SPOOL_MAX_RANK == kMaxRank);
static_assert(SPOOL_ATTRIBUTE_NUMBER == AttrTypeOf<double>() && SPOOL_ATTRIBUTE_TEXT == AttrTypeOf<std::string>());

absl::Status CallPlugin(absl::FunctionRef<int(SpoolError*)> callback) {
  SpoolError error;
  error.struct_size = sizeof(error);
  error.message[0] = '\0';
  const int code = callback(&error);
  if (code == SPOOL_OK) return absl::OkStatus();
  const bool known = code > 0 && code <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  const std::string message = Printable(TextIn(error.message));
  return {known ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kUnknown,
          message.empty() ? Text("the plugin failed with code ", code) : message};
}

absl::Status RequireCallbacks(std::initializer_list<std::pair<const char*, bool>> names_and_presence) {
  for (const auto& [name, present] : names_and_presence) {
    if (!present) return Invalid("the callback `", name, "` is missing");
  }
  return absl::OkStatus();
}

SpoolArray ToAbi(const TensorSpec& spec, void* data) {
  SpoolArray array = {sizeof(array), CodeInAbi(spec.dtype), spec.shape.size(), {}, spec.shape.Product(), data};
  std::ranges::copy(spec.shape, array.shape);
  return array;
}

absl::StatusOr<DType> DTypeFromAbi(int64_t dtype) {
  if (dtype < 0 || dtype >= kNumDTypes) return Invalid("the plugin gave ", dtype, " for a dtype");
  return kAbiDTypes[dtype];
}

absl::StatusOr<TensorSpec> SpecFromAbi(const SpoolArray& array) {
  const absl::StatusOr<DType> dtype = DTypeFromAbi(array.dtype);
  SPOOL_RETURN_IF_ERROR(dtype.status());
  if (array.rank < 0 || array.rank > kMaxRank) return Invalid("the plugin gave ", array.rank, " for a rank");
  return TensorSpec{*dtype, Shape(absl::MakeConstSpan(array.shape, array.rank))};
}

PointerList<SpoolAttribute> ToAbi(const OpDef& op, Attrs attrs) {
  PointerList<SpoolAttribute> list;
  for (const AttrKey* key : op.attrs) {
    if (key == nullptr) break;
    const AttrValue* value = attrs.Find(*key);
    SpoolAttribute& attribute = list.Add(Blank<SpoolAttribute>());
    attribute.name = key->name;
    attribute.type = std::min<int64_t>(static_cast<int64_t>(key->type), SPOOL_ATTRIBUTE_OPAQUE);
    if (const auto* flag = std::get_if<bool>(value)) attribute.integer = *flag ? 1 : 0;
    if (const auto* integer = std::get_if<int64_t>(value)) attribute.integer = *integer;
    if (const auto* number = std::get_if<double>(value)) attribute.number = *number;
    if (const auto* dtype = std::get_if<DType>(value)) attribute.integer = CodeInAbi(*dtype);
    if (const auto* text = std::get_if<std::string>(value)) attribute.text = text->c_str();
    if (const auto* dims = std::get_if<Dims>(value)) {
      attribute.integers = dims->begin();
      attribute.num_integers = dims->size();
    }
  }
  return list;
}

absl::StatusOr<AttrValue> ValueFromAbi(const SpoolAttribute& attribute) {
  switch (attribute.type) {
    case SPOOL_ATTRIBUTE_BOOL: return AttrValue(attribute.integer != 0);
    case SPOOL_ATTRIBUTE_INTEGER: return AttrValue(attribute.integer);
    case SPOOL_ATTRIBUTE_NUMBER: return AttrValue(attribute.number);
    case SPOOL_ATTRIBUTE_DTYPE:
      SPOOL_RETURN_IF_ERROR(DTypeFromAbi(attribute.integer).status());
      return AttrValue(kAbiDTypes[attribute.integer]);
    case SPOOL_ATTRIBUTE_INTEGERS:
      if (attribute.num_integers < 0 || attribute.num_integers > kMaxRank) break;
      if (attribute.integers == nullptr && attribute.num_integers > 0) break;
      return AttrValue(Dims(absl::MakeConstSpan(attribute.integers, attribute.num_integers)));
    case SPOOL_ATTRIBUTE_TEXT:
      if (attribute.text == nullptr) break;
      return AttrValue(std::string(attribute.text));
    default: break;
  }
  return Invalid("the attribute ", Quoted(attribute.name), " has no value that a plugin can give");
}

absl::Status AddAttribute(const OpDef& op, std::string_view name, AttrValue value, std::vector<Attribute>& attrs) {
  const auto key = std::ranges::find_if(op.attrs, [&](const AttrKey* its) { return its && name == its->name; });
  if (key == op.attrs.end()) return absl::NotFoundError(Text(op.name, " has no attribute ", Quoted(name)));
  if (const auto* integer = std::get_if<int64_t>(&value); integer != nullptr && (*key)->type == AttrTypeOf<double>())
    value = static_cast<double>(*integer);
  if ((*key)->type != value.index())
    return Invalid("the attribute ", Quoted(name), " of ", op.name, " takes another type");
  attrs.emplace_back(*key, std::move(value));
  return absl::OkStatus();
}

}  // namespace spool::internal
