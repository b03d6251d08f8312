// A folder with a folder of pictures for each class.
#pragma once

#include <spool/spool.h>

#include <string>
#include <vector>

struct Pictures {
  // In the order of their names.
  std::vector<std::string> classes;
  std::vector<std::string> paths;
  std::vector<int64_t> labels;
};

// It takes the PNG, JPEG and BMP files, at any depth, and passes over what is hidden.
absl::StatusOr<Pictures> FindPictures(const std::string& folder);

// f32[1, 3, height, width], from 0 to 1: the greatest part of that shape in the middle of the picture.
absl::StatusOr<spool::Tensor> ReadPicture(const std::string& path, int64_t height, int64_t width);
