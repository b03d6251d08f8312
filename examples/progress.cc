#include "progress.h"

#include <absl/strings/str_format.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <unistd.h>
#include <utility>

namespace {

constexpr int64_t kWidth = 30;

bool OutputIsTerminal() {
  const char* terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe)
  return isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

Progress::Progress(std::string label, int64_t total, bool wanted)
    : label_(std::move(label)), total_(total), visible_(wanted && OutputIsTerminal()) {}

Progress::~Progress() {
  if (visible_) absl::PrintF("\r\033[K");
  std::fflush(stdout);
}

void Progress::Show(int64_t done, double loss) {
  const auto now = std::chrono::steady_clock::now();
  if (!visible_ || now < next_drawing_) return;
  next_drawing_ = now + std::chrono::milliseconds(50);
  const std::string filled(kWidth * done / total_, '#');
  absl::PrintF("\r%s [%-*s] %d/%d  loss %.4f\033[K", label_, kWidth, filled, done, total_, loss);
  std::fflush(stdout);
}
