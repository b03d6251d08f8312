#include "tests/expect.h"

#include <cmath>
#include <filesystem>
#include <random>

namespace spool {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

AssertionResult Holds(const Tensor& got, const Shape& shape, const std::vector<double>& want, double tolerance) {
  const absl::StatusOr<std::vector<double>> values = got.ToVector<double>();
  if (!values.ok()) return AssertionFailure() << values.status();
  if (got.shape() != shape || values->size() != want.size()) {
    return AssertionFailure() << "got " << got << ", but want " << want.size() << " values in " << shape;
  }
  for (size_t i = 0; i < want.size(); ++i) {
    const double value = (*values)[i];
    if (value == want[i] || (std::isnan(value) && std::isnan(want[i]))) continue;
    if (std::isfinite(want[i]) && std::abs(value - want[i]) <= tolerance * (1 + std::abs(want[i]))) continue;
    return AssertionFailure() << "element " << i << " is " << value << ", not " << want[i] << ", in " << got;
  }
  return AssertionSuccess();
}

AssertionResult Matches(const Tensor& got, const Tensor& want, double tolerance) {
  if (!want.ok()) return AssertionFailure() << "the expected value failed: " << want.status();
  if (got.ok() && got.dtype() != want.dtype()) return AssertionFailure() << "got " << got << ", but want " << want;
  if (IsComplex(got.dtype())) return Matches(ViewAsReal(got), ViewAsReal(want), tolerance);
  return Holds(got, want.shape(), Values(want), tolerance);
}

AssertionResult AllMatch(const std::vector<Tensor>& got, const std::vector<Tensor>& want, double tolerance) {
  if (got.size() != want.size()) return AssertionFailure() << "got " << got.size() << " tensors, not " << want.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (AssertionResult result = Matches(got[i], want[i], tolerance); !result) return result << " (tensor " << i << ")";
  }
  return AssertionSuccess();
}

AssertionResult FailsWith(const absl::Status& status, std::string_view text) {
  if (!status.ok() && std::string(status.message()).find(text) != std::string::npos) return AssertionSuccess();
  return AssertionFailure() << "the status is: " << status;
}

AssertionResult FailsWith(const Tensor& tensor, std::string_view text) { return FailsWith(tensor.status(), text); }

AssertionResult Succeeds(const absl::Status& status) {
  return status.ok() ? AssertionSuccess() : AssertionFailure() << status;
}

std::vector<double> Values(const Tensor& tensor) {
  const absl::StatusOr<std::vector<double>> values = tensor.ToVector<double>();
  EXPECT_TRUE(Succeeds(values.status()));
  return values.value_or(std::vector<double>(tensor.size(), kNan));
}

Tensor F64(std::initializer_list<double> values) { return Constant(values); }

Tensor F64(std::initializer_list<double> values, const Shape& shape) { return Constant(values, shape); }

Tensor Sample(const Shape& shape, int seed, double low, double high, DType dtype) {
  std::mt19937 engine(seed + 1000 * shape.Product());
  std::vector<double> values(shape.Product());
  for (double& value : values) value = low + (high - low) * std::ldexp(engine(), -32);
  return Cast(Constant(values, shape), dtype);
}

Tensor Scattered(const Tensor& x) {
  Axes reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return Permute(Select(Stack({ZerosLike(Permute(x, reversed)), Permute(x, reversed)}, -1), -1, 1), reversed);
}

std::string TemporaryPath(std::string_view name) {
  static const struct Folder {
    Folder() { std::filesystem::create_directories(path); }
    ~Folder() {
      std::error_code kept;
      std::filesystem::remove_all(path, kept);
    }
    std::filesystem::path path =
        std::filesystem::temp_directory_path() / ("spool-test-" + std::to_string(std::random_device()()));
  } folder;
  return folder.path.generic_string() + "/" + std::string(name);
}

}  // namespace spool
