// CKernel: one static function that is being written, with a pointer for each array that it reads or writes.
#pragma once

#include <spool/backends/c/c_text.h>

namespace spool::internal {

// What a generated function returns.
enum CResult : int { kCDone, kCBadData, kCUnknownPath };

// Shapes and strides are part of its text, so kernels that are alike share one function.
class CKernel : public CCode {
 public:
  // The arrays are as the caller names them, and so is `spare`, a pointer to the bytes that are free while this runs.
  CKernel(CDefinitions& definitions, absl::Span<const CArray> inputs, absl::Span<const CArray> outputs,
          std::string spare);
  // For one that `caller` calls. It gets the caller's spare bytes.
  CKernel(CKernel& caller, absl::Span<const CArray> inputs, absl::Span<const CArray> outputs);

  CDefinitions& definitions() const { return definitions_; }
  // The arrays as this function names them.
  const std::vector<CArray>& inputs() const { return inputs_; }
  const std::vector<CArray>& outputs() const { return outputs_; }
  const CArray& in(int i) const { return inputs_[i]; }
  const CArray& out(int i = 0) const { return outputs_[i]; }

  // The spare bytes as an array of `count` f64 or i64.
  std::string Scratch(DType dtype, int64_t count);
  int64_t scratch_bytes() const { return scratch_bytes_; }

  void Fail(CResult result);
  void FailIf(const std::string& condition);

  // Defines the function, and adds its call to `caller`. Unless the arrays `may_overlap`, no output does. One that
  // `is_long` is kept from being inlined.
  void Finish(std::string_view stem, CCode& caller, bool may_overlap, bool is_long = false);

 private:
  CDefinitions& definitions_;
  CKernel* caller_ = nullptr;
  std::vector<CArray> inputs_;
  std::vector<CArray> outputs_;
  // The pointers that the caller gives for those.
  std::vector<std::string> arguments_;
  std::string spare_;
  int64_t scratch_bytes_ = 0;
  bool can_fail_ = false;
};

}  // namespace spool::internal
