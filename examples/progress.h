// A progress bar for a terminal. Where the output is not one, it prints nothing.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

class Progress {
 public:
  Progress(std::string label, int64_t total, bool wanted = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  // Clears the bar, so that the next line takes its place.
  ~Progress();

  void Show(int64_t done, double loss);

 private:
  std::string label_;
  int64_t total_;
  bool visible_;
  std::chrono::steady_clock::time_point next_drawing_;
};
