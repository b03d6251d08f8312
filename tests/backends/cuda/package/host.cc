// With the real runtime, this works whether or not the machine has a GPU.
#include <spool/devices/cuda.h>
#include <spool/spool.h>

#include <iostream>

int main() {
  const absl::StatusOr<spool::Device> gpu = spool::EnableCuda();
  if (!gpu.ok()) std::cout << gpu.status().message() << '\n';
  const spool::DeviceScope scope(gpu.value_or("cpu"));
  return Sum(spool::Arange(5)).Item<int64_t>().value_or(0) == 10 ? 0 : 1;
}
