// Runs the CUDA backend's tests on the first GPU. With none, it exits with 77.
#include <gtest/gtest.h>

#include <cstdio>

#include "kernels/cuda/cuda_backend.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  if (const auto devices = ropewalk::kernels::cuda::ListDevices(); !devices.ok()) {
    std::printf("skipped: %s\n", std::string(devices.status().message()).c_str());
    return kSkipped;
  }
  return RUN_ALL_TESTS();
}
