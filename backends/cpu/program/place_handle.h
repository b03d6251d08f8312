// PlaceHandle: what a kernel or a layout's rule sees of a value in a program. Only its address changes from run to run.
#pragma once

#include <spool/backends/cpu/strided_reader.h>

namespace spool::internal {

class PlaceHandle final : public StridedHandle {
 public:
  static constexpr Kind kKind{"PlaceHandle", &StridedHandle::kKind};

  // The offset is in bytes.
  PlaceHandle(const TensorSpec& spec, const Dims& strides, int64_t offset = 0)
      : StridedHandle(kKind, spec, Device::Cpu(), nullptr, strides), offset_(offset) {}
  ~PlaceHandle() override = default;

  void Bind(void* base) { set_data(static_cast<char*>(base) + offset_); }

  absl::Status CopyToHost(void* destination) const override {
    CopyInRowMajorOrder(*this, destination);
    return absl::OkStatus();
  }

 private:
  int64_t offset_;
};

}  // namespace spool::internal
