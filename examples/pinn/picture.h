// Writes a solution and its error as heat maps.
#pragma once

#include <spool/abstract/tensor.h>

#include <string>

// Both are [x, t]. In the PNG, time runs to the right and x upwards, and the solution is above the error. Each goes
// from blue to red between the negative and the positive of its own largest magnitude.
absl::Status WritePicture(const spool::Tensor& solution, const spool::Tensor& error, const std::string& path);
