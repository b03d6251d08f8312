// Draws runs of the cart and pole.
#pragma once

#include <spool/abstract/tensor.h>

#include <string>
#include <vector>

struct LabelledRun {
  std::string label;
  // [steps, 4].
  spool::Tensor states;
};

// An SVG file with the runs side by side. Each shows the path of the pole's tip, and the pole at every few steps.
absl::Status DrawRuns(const std::vector<LabelledRun>& runs, const std::string& path);
