// Usage: gpu_check [--no-tests] [--no-report] [GoogleTest's flags]
// Runs the CUDA backend's tests on the first GPU, and then reports its speed.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <span>
#include <string_view>

#include "bench/gpu_report.h"
#include "kernels/cuda/cuda_backend.h"

namespace {

// In bytes a second. Memory moves data on both edges of its clock.
double PeakBandwidth() {
  int kilohertz = 0;
  int bus_bits = 0;
  cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0);
  cudaDeviceGetAttribute(&bus_bits, cudaDevAttrGlobalMemoryBusWidth, 0);
  return 2e3 * kilohertz * bus_bits / 8;
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&argc, argv);
  const auto given = [&](std::string_view flag) {
    return std::ranges::count(std::span(argv, argc), flag) > 0;
  };
  if (const auto devices = ropewalk::cuda::ListDevices(); !devices.ok()) {
    fmt::print("skipped: {}\n", ropewalk::Message(devices.status()));
    return kSkipped;
  }
  if (!given("--no-tests") && RUN_ALL_TESTS() != 0) return 1;
  if (given("--no-report")) return 0;
  const absl::Status status =
      ropewalk::PrintGpuReport(ropewalk::kEightBillionShape, PeakBandwidth());
  if (!status.ok()) fmt::print(stderr, "{}\n", ropewalk::Message(status));
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
