#include <iostream>

#include "tests/backends/cuda/on_gpu.h"

int main(int argc, char** argv) {
  const absl::StatusOr<spool::Device> gpu = spool::EnableCuda();
  if (!gpu.ok()) {
    std::cerr << gpu.status().message() << '\n';
    return 1;
  }
  const spool::DeviceScope scope(*gpu);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
