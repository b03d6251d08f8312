// MetricsLog: numbers over the steps of a run, in a file that TensorBoard opens.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace spool {

// Copies share one file, and any thread may add to it.
class MetricsLog {
 public:
  // Starts a new file in `folder`, which is created if need be. Then:  tensorboard --logdir FOLDER
  static absl::StatusOr<MetricsLog> Open(const std::string& folder);

  // A slash in the tag groups charts, as in "loss/train". The value is kept as f32, and is in the file at once.
  absl::Status Add(std::string_view tag, int64_t step, double value) const;

  // The path of the file that the log writes.
  const std::string& path() const;

 private:
  struct File;

  explicit MetricsLog(std::shared_ptr<File> file) : file_(std::move(file)) {}
  absl::Status AddEvent(const std::string& event) const;

  std::shared_ptr<File> file_;
};

}  // namespace spool
