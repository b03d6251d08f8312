#include "pictures.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <filesystem>
#include <map>
#include <set>
#include <stb/stb_image.h>

#include "command_line.h"

absl::StatusOr<Pictures> FindPictures(const std::string& folder) try {
  namespace fs = std::filesystem;
  std::map<std::string, std::set<std::string>> by_class;
  for (fs::recursive_directory_iterator at(folder, fs::directory_options::follow_directory_symlink); at != end(at);
       ++at) {
    const std::string name = at->path().filename();
    const std::string extension = absl::AsciiStrToLower(at->path().extension().string());
    if (name.starts_with('.')) {
      at.disable_recursion_pending();
    } else if (at.depth() > 0 && std::set<std::string>{".png", ".jpg", ".jpeg", ".bmp"}.contains(extension)) {
      by_class[*at->path().lexically_relative(folder).begin()].insert(at->path());
    }
  }
  if (by_class.size() < 2) {
    return absl::InvalidArgumentError(spool::DisplayPath(folder) +
                                      " must have a folder of PNG, JPEG or BMP files for each of two or more classes");
  }
  Pictures pictures;
  for (const auto& [name, paths] : by_class) {
    pictures.paths.insert(pictures.paths.end(), paths.begin(), paths.end());
    pictures.labels.resize(pictures.paths.size(), std::ssize(pictures.classes));
    pictures.classes.push_back(name);
  }
  return pictures;
} catch (const std::filesystem::filesystem_error& error) {
  return absl::InvalidArgumentError(spool::DisplayPath(folder) + ": " + error.code().message());
}

absl::StatusOr<spool::Tensor> ReadPicture(const std::string& path, int64_t height, int64_t width) {
  int columns = 0;
  int rows = 0;
  const std::shared_ptr<const uint8_t> pixels(stbi_load(path.c_str(), &columns, &rows, nullptr, 3), stbi_image_free);
  if (pixels == nullptr)
    return absl::InvalidArgumentError(
        absl::StrCat(spool::DisplayPath(path), " cannot be read as a picture: ", stbi_failure_reason()));
  const int64_t kept_rows = std::clamp<int64_t>(columns * height / width, 1, rows);
  const int64_t kept_columns = std::clamp<int64_t>(rows * width / height, 1, columns);
  const int64_t top = (rows - kept_rows) / 2;
  const int64_t left = (columns - kept_columns) / 2;
  const spool::Tensor whole =
      spool::CopyOf(absl::MakeSpan(pixels.get(), size_t{3} * rows * columns), {1, rows, columns, 3});
  const spool::Tensor middle =
      Permute(Slice(whole, {{}, {top, top + kept_rows}, {left, left + kept_columns}}), {0, 3, 1, 2});
  // Interpolation alone would skip most pixels of a large picture.
  const int64_t shrink = std::max<int64_t>(std::min(kept_rows / height, kept_columns / width), 1);
  const spool::Tensor picture =
      Resize(AvgPool(middle / 255, {.kernel_size = shrink}), {height, width}, {.mode = spool::ResizeMode::kLinear});
  RETURN_IF_ERROR(picture.status());
  return picture;
}
