// The pieces of a C file: types and numbers, arrays, lines of code, and the definitions that those refer to.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/base/message.h>

#include <absl/types/span.h>

#include <map>
#include <string>
#include <vector>

namespace spool::internal {

// What an element is stored as. There is none for f16 or bf16.
const char* CTypeOf(DType dtype);

// Each reads back as the same number, and can stand beside any operator.
std::string CLiteral(double value, DType dtype);
std::string CLiteral(int64_t value);

// The elements in row-major order.
std::vector<std::string> CLiteralsOf(const Tensor& tensor);

// "{1, 2, 3}", over as many lines as it needs.
std::string CInitializer(absl::Span<const std::string> entries);

// An expression for each axis, which can stand beside any operator.
using CIndex = std::vector<std::string>;

struct CArray {
  static CArray Dense(std::string pointer, const TensorSpec& spec) {
    return {std::move(pointer), spec, DenseStrides(spec.shape)};
  }

  // An element. The index may have more leading axes, and may go past an axis of size 1, as in broadcasting.
  std::string At(const CIndex& index) const;
  // The element at a position in row-major order.
  std::string At(int64_t position) const;
  // The part at an index of its first few axes.
  CArray Part(const CIndex& index) const;
  // Another view, which starts `offset` elements later.
  CArray View(const Shape& shape, const Dims& its_strides, int64_t offset) const;
  bool operator==(const CArray&) const = default;

  // A typed pointer, which can be subscripted.
  std::string pointer;
  TensorSpec spec;
  Dims strides;
  // If every element is this number, there is no pointer.
  std::string literal = {};
};

// The statements of a function.
class CCode {
 public:
  template <class... Parts>
  void Line(const Parts&... parts) {
    Append(Text(parts...));
  }
  template <class... Parts>
  void Open(const Parts&... parts) {
    Append(Text(parts..., sizeof...(parts) > 0 ? " {" : "{"));
    ++depth_;
  }
  // Closes a block, and opens the one that continues its statement, such as "else".
  void Continue(const std::string& clause);
  // Opens a loop, unless `size` is 1, and gives its index.
  std::string Loop(int64_t size);
  CIndex Loops(const Shape& shape);
  int depth() const { return depth_; }
  void CloseTo(int depth);

  // One that this function has not used yet.
  std::string NewName(const char* stem) { return Text(stem, num_names_++); }
  // Whether it has `name` as a whole word.
  bool Uses(const std::string& name) const;
  const std::string& text() const { return text_; }

 private:
  void Append(const std::string& line);

  std::string text_;
  int depth_ = 0;
  int num_names_ = 0;
};

// The static functions and constants of a file.
class CDefinitions {
 public:
  // Their names start with `prefix`, an underscore and a digit.
  explicit CDefinitions(std::string prefix) : prefix_(std::move(prefix)) {}

  // Gives the name for the definition whose text is `before`, that name and `after`. Equal ones are written once.
  std::string Define(std::string_view stem, const std::string& before, const std::string& after);
  std::string DefineArray(std::string_view stem, const char* type, absl::Span<const std::string> entries);

  // Those that `users` needs, each after those that it needs.
  std::string TextFor(const std::string& users) const;

 private:
  std::string prefix_;
  std::map<std::string, size_t> positions_;
  std::vector<std::string> names_;
  std::vector<std::string> texts_;
};

}  // namespace spool::internal
