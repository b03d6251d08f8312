#include "chart.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "command_line.h"

absl::Status DrawChart(const Chart& chart, const std::string& path) {
  using spool::Tensor;
  constexpr double kLeft = 50;
  constexpr double kBottom = 350;
  const auto extent =
      spool::Stack({Max(chart.times), Maximum(Max(chart.high), Max(chart.readings))}).ToVector<double>();
  RETURN_IF_ERROR(extent.status());
  const double across = 720 / (*extent)[0];
  const double up = 300 / (*extent)[1];
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="800" height="400" font-family="sans-serif" font-size="14" text-anchor="middle">)"
      R"(<rect width="100%" height="100%" fill="white"/><path d="M50 45 V350 H775" fill="none" stroke="gray"/>)"
      R"(<text x="410" y="392">Years</text><text x="410" y="26"><tspan fill="#1e50aa">Prey</tspan> and )"
      R"(<tspan fill="#b41428">predators</tspan>: the counts, the fit and its 95% band</text>)";
  for (int year = 0; year <= (*extent)[0]; year += 5)
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="370">%d</text>)", kLeft + across * year, year);
  const double tick = std::pow(10, std::floor(std::log10((*extent)[1] / 1.5)));
  for (int i = 0; i * tick <= (*extent)[1]; ++i)
    absl::StrAppendFormat(&svg, R"(<text x="28" y="%.1f">%g</text>)", kBottom + 5 - up * i * tick, i * tick);

  for (const int population : {0, 1}) {
    const auto points = [&](const Tensor& times, const Tensor& counts, const char* before, const char* after) {
      const Tensor both = spool::Stack({kLeft + across * times, kBottom - up * Select(counts, 1, population)}, 1);
      const std::vector<double> xy = both.ToVector<double>().value_or(std::vector<double>());
      std::string text;
      for (size_t i = 0; i < xy.size(); i += 2)
        absl::StrAppendFormat(&text, "%s%.1f,%.1f%s", before, xy[i], xy[i + 1], after);
      return text;
    };
    const char* const colour = population == 0 ? "#1e50aa" : "#b41428";
    absl::StrAppendFormat(
        &svg,
        R"(<polygon points="%s%s" fill="%s" opacity="0.2"/><g stroke="%s" fill="none">)"
        R"(<polyline points="%s"/><path d="%s" stroke-width="6" stroke-linecap="round"/></g>)",
        points(chart.times, chart.high, "", " "), points(Flip(chart.times, 0), Flip(chart.low, 0), "", " "), colour,
        colour, points(chart.times, chart.fitted, "", " "), points(chart.reading_times, chart.readings, "M", "h0.01"));
  }
  std::ofstream file(path);
  file << svg << "</svg>\n" << std::flush;
  return file ? absl::OkStatus() : absl::UnknownError("cannot write " + path);
}
