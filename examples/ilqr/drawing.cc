#include "drawing.h"

#include <absl/strings/str_format.h>

#include <cmath>
#include <fstream>

#include "command_line.h"

absl::Status DrawRuns(const std::vector<LabelledRun>& runs, const std::string& path) {
  constexpr double kPixelsOfAMetre = 110;
  constexpr int kWidth = 520;
  constexpr int kHeight = 320;
  constexpr double kRail = 175;
  constexpr size_t kStepsOfAFrame = 3;
  std::string svg = absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="15">)"
      R"(<rect width="100%%" height="100%%" fill="white"/>)",
      kWidth * runs.size(), kHeight);
  for (size_t run = 0; run < runs.size(); ++run) {
    const absl::StatusOr<std::vector<double>> states = runs[run].states.ToVector<double>();
    RETURN_IF_ERROR(states.status());
    absl::StrAppendFormat(&svg, R"(<svg x="%d" width="%d"><text x="50%%" y="26" text-anchor="middle">%s</text>)",
                          kWidth * run, kWidth, runs[run].label);
    absl::StrAppendFormat(&svg, R"(<path d="M20 %g H%d M%d %g v16" stroke="gray"/>)", kRail, kWidth - 20, kWidth / 2,
                          kRail - 8);
    std::string tips;
    const size_t steps = states->size() / 4;
    for (size_t step = 0; step < steps; ++step) {
      const double cart = kWidth / 2.0 + kPixelsOfAMetre * (*states)[4 * step];
      const double angle = (*states)[4 * step + 1];
      const std::string tip = absl::StrFormat("%.1f,%.1f ", cart + kPixelsOfAMetre * std::sin(angle),
                                              kRail - kPixelsOfAMetre * std::cos(angle));
      tips += tip;
      if (step % kStepsOfAFrame != 0 && step + 1 != steps) continue;
      absl::StrAppendFormat(&svg,
                            R"(<g opacity="%.2f"><rect x="%.1f" y="%g" width="28" height="12" fill="#345"/>)"
                            R"(<path d="M%.1f,%g L%s" stroke="#b41428" stroke-width="3"/></g>)"
                            "\n",
                            step + 1 == steps ? 1 : 0.08 + 0.3 * static_cast<double>(step) / static_cast<double>(steps),
                            cart - 14, kRail - 6, cart, kRail, tip);
    }
    absl::StrAppendFormat(&svg, R"(<polyline points="%s" fill="none" stroke="#1e50aa"/></svg>)", tips);
  }
  std::ofstream file(path);
  file << svg << "</svg>\n" << std::flush;
  return file ? absl::OkStatus() : absl::UnknownError("cannot write " + path);
}
