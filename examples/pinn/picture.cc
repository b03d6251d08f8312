#include "picture.h"

#include <spool/spool.h>

#include <png.h>

#include "command_line.h"

namespace {

using spool::Tensor;

// [x, t] -> [rows, columns, red green and blue], with a black line below.
Tensor HeatMap(const Tensor& values) {
  constexpr int64_t kPixelsOfATime = 6;
  const Tensor level = Unsqueeze(Flip(DivNoNan(values, Max(Abs(values))), 0), -1);
  const Tensor full = Where(level > 0, spool::Constant<double>({180, 20, 40}), spool::Constant<double>({30, 80, 170}));
  const Tensor colours = 255 + Abs(level) * (full - 255);
  return Pad(Take(colours, FloorDiv(spool::Arange(values.dim(1) * kPixelsOfATime), kPixelsOfATime), 1),
             {{0, 2}, {}, {}});
}

}  // namespace

absl::Status WritePicture(const Tensor& solution, const Tensor& error, const std::string& path) {
  const Tensor both = Round(spool::Concat({HeatMap(solution), HeatMap(error)}));
  const absl::StatusOr<std::vector<uint8_t>> pixels = both.ToVector<uint8_t>();
  RETURN_IF_ERROR(pixels.status());
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  image.height = both.dim(0);
  image.width = both.dim(1);
  image.format = PNG_FORMAT_RGB;
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels->data(), 0, nullptr) != 0) return absl::OkStatus();
  return absl::UnknownError("cannot write " + path + ": " + image.message);
}
