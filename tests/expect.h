// Assertions about tensors, and sample tensors to make them on.
#pragma once

#include <spool/spool.h>

#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// |got - want| <= tolerance * (1 + |want|). NaN and infinities must match exactly.
testing::AssertionResult Holds(const Tensor& got, const Shape& shape, const std::vector<double>& want,
                               double tolerance = 0);
// The same against another tensor, whose dtype must match too.
testing::AssertionResult Matches(const Tensor& got, const Tensor& want, double tolerance = 0);
testing::AssertionResult AllMatch(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                                  double tolerance = 0);

// There is an error, and its message contains `text`.
testing::AssertionResult FailsWith(const absl::Status& status, std::string_view text);
testing::AssertionResult FailsWith(const Tensor& tensor, std::string_view text);
testing::AssertionResult Succeeds(const absl::Status& status);

// The elements. A tensor that has none fails the test.
std::vector<double> Values(const Tensor& tensor);

// Where the first element is stored.
inline const void* Address(const Tensor& x) { return cast<StridedHandle>(x.handle())->data(); }

Tensor F64(std::initializer_list<double> values);
Tensor F64(std::initializer_list<double> values, const Shape& shape);

// Uniform values that depend only on the arguments. They do not come from the generator under test.
Tensor Sample(const Shape& shape, int seed = 0, double low = -1, double high = 1, DType dtype = DType::kF64);

// The same values, stored by columns and with gaps.
Tensor Scattered(const Tensor& x);

// A path in a folder of this process's own, which is removed when it ends.
std::string TemporaryPath(std::string_view name);

}  // namespace spool
