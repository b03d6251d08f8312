#include <spool/backends/c/c_text.h>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <cmath>
#include <cstdlib>

namespace spool::internal {
namespace {

bool IsInName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

std::string OffsetOf(const CArray& array, const CIndex& index, int64_t first_axis) {
  std::vector<std::string> terms;
  for (int64_t i = std::max<int64_t>(-first_axis, 0); i < std::ssize(index); ++i) {
    const int64_t stride = array.strides[first_axis + i];
    if (array.spec.shape[first_axis + i] == 1 || stride == 0 || index[i] == "0") continue;
    terms.push_back(stride == 1 ? index[i] : Text(index[i], " * ", stride));
  }
  return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
}

}  // namespace

const char* CTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kU8: return "unsigned char";
    case DType::kI8: return "signed char";
    case DType::kI32: return "int";
    case DType::kI64: return "long long";
    case DType::kF32: return "float";
    case DType::kF64: return "double";
    case DType::kF16:
    case DType::kBF16:
    case DType::kC64:
    case DType::kC128: break;
  }
  return "void";
}

std::string CLiteral(double value, DType dtype) {
  if (!IsFloating(dtype)) return CLiteral(static_cast<int64_t>(value));
  const bool single = dtype == DType::kF32;
  if (single) value = static_cast<float>(value);
  std::string digits = std::isnan(value) ? "NAN" : "INFINITY";
  if (std::isfinite(value)) {
    digits = absl::StrFormat("%.*g", single ? 9 : 17, std::fabs(value));
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    if (single) digits += "f";
  } else if (!single) {
    digits = Text("((double)", digits, ")");
  }
  return std::signbit(value) ? Text("(-", digits, ")") : digits;
}

std::string CLiteral(int64_t value) {
  if (value == INT64_MIN) return Text("(", value + 1, " - 1)");
  return value < 0 ? Text("(", value, ")") : Text(value);
}

std::vector<std::string> CLiteralsOf(const Tensor& tensor) {
  std::vector<std::string> literals;
  if (IsFloating(tensor.dtype())) {
    for (const double element : tensor.ToVector<double>().value_or(std::vector<double>()))
      literals.push_back(CLiteral(element, tensor.dtype()));
  } else {
    for (const int64_t element : tensor.ToVector<int64_t>().value_or(std::vector<int64_t>()))
      literals.push_back(CLiteral(element));
  }
  return literals;
}

std::string CInitializer(absl::Span<const std::string> entries) {
  constexpr size_t kWidth = 100;
  // C has no empty list.
  if (entries.empty()) return "{0}";
  std::string text = "{";
  size_t line = kWidth;
  for (const std::string& entry : entries) {
    if (line + entry.size() >= kWidth) {
      text += "\n ";
      line = 0;
    }
    absl::StrAppend(&text, " ", entry, ",");
    line += entry.size() + 2;
  }
  text.back() = '}';
  return text;
}

std::string CArray::At(const CIndex& index) const {
  return !literal.empty() ? literal
                          : Text(pointer, "[", OffsetOf(*this, index, spec.shape.size() - std::ssize(index)), "]");
}

std::string CArray::At(int64_t position) const {
  int64_t offset = 0;
  for (int axis = spec.shape.size() - 1; axis >= 0; position /= spec.shape[axis--])
    offset += position % spec.shape[axis] * strides[axis];
  return !literal.empty() ? literal : Text(pointer, "[", offset, "]");
}

CArray CArray::Part(const CIndex& index) const {
  const std::string offset = OffsetOf(*this, index, 0);
  return {offset == "0" ? pointer : Text("(", pointer, " + ", offset, ")"),
          {spec.dtype, spec.shape.From(std::ssize(index))},
          strides.From(std::ssize(index)),
          literal};
}

CArray CArray::View(const Shape& shape, const Dims& its_strides, int64_t offset) const {
  return {offset == 0 ? pointer : Text("(", pointer, " + ", offset, ")"), {spec.dtype, shape}, its_strides, literal};
}

void CCode::Append(const std::string& line) { absl::StrAppend(&text_, std::string(2 * depth_ + 2, ' '), line, "\n"); }

void CCode::Continue(const std::string& clause) {
  --depth_;
  Open("} ", clause);
}

std::string CCode::Loop(int64_t size) {
  if (size == 1) return "0";
  std::string index = NewName("i");
  Open("for (long ", index, " = 0; ", index, " < ", size, "; ++", index, ")");
  return index;
}

CIndex CCode::Loops(const Shape& shape) {
  CIndex index;
  for (const int64_t size : shape) index.push_back(Loop(size));
  return index;
}

void CCode::CloseTo(int depth) {
  while (depth_ > depth) {
    --depth_;
    Append("}");
  }
}

// A line starts with a space and ends with a newline, so a name has a character on each side.
bool CCode::Uses(const std::string& name) const {
  for (size_t at = text_.find(name); at != std::string::npos; at = text_.find(name, at + 1)) {
    if (!IsInName(text_[at - 1]) && !IsInName(text_[at + name.size()])) return true;
  }
  return false;
}

std::string CDefinitions::Define(std::string_view stem, const std::string& before, const std::string& after) {
  const auto [position, is_new] = positions_.try_emplace(before + after, names_.size());
  if (is_new) {
    names_.push_back(Text(prefix_, "_", names_.size(), "_", absl::AsciiStrToLower(std::string(stem))));
    texts_.push_back(Text(before, " ", names_.back(), after, "\n\n"));
  }
  return names_[position->second];
}

std::string CDefinitions::DefineArray(std::string_view stem, const char* type, absl::Span<const std::string> entries) {
  return Define(stem, Text("static const ", type), Text("[] = ", CInitializer(entries), ";"));
}

// Compilers warn of a static definition that nothing uses.
std::string CDefinitions::TextFor(const std::string& users) const {
  std::vector<bool> needed(names_.size());
  const std::string start = prefix_ + "_";
  const auto note_uses = [&](const std::string& text) {
    for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at + 1)) {
      const size_t number = std::strtoull(text.c_str() + at + start.size(), nullptr, 10);
      if (number < names_.size() && text.compare(at, names_[number].size(), names_[number]) == 0) needed[number] = true;
    }
  };
  note_uses(users);
  for (size_t i = names_.size(); i-- > 0;) {
    if (needed[i]) note_uses(texts_[i]);
  }
  std::string text;
  for (size_t i = 0; i < names_.size(); ++i) text += needed[i] ? texts_[i] : "";
  return text;
}

}  // namespace spool::internal
