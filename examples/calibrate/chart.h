// Draws the readings of prey and predators, and the fitted curves with their bands, as SVG.
#pragma once

#include <spool/spool.h>

#include <string>

// The times are vectors that start at 0, and the rest have a row for each time and a column for each population.
struct Chart {
  spool::Tensor reading_times;
  spool::Tensor readings;
  spool::Tensor times;
  spool::Tensor fitted;
  spool::Tensor low;
  spool::Tensor high;
};

absl::Status DrawChart(const Chart& chart, const std::string& path);
