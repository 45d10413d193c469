// Runs a kernel test once for each instruction set that this CPU has.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/simd_kernels.h"
#include "tests/support/device_rows.h"

namespace ropewalk {

template <typename Body>
void ForEachTarget(const Body& body, int threads = 2) {
  for (const SimdTarget& target : SupportedSimdTargets()) {
    SCOPED_TRACE(std::string(target.name));
    const std::unique_ptr<Backend> backend = MakeCpuBackend(threads, target.name).value();
    ASSERT_TRUE(backend->ReserveScratch({300, 1024, 5000}).ok());
    body(*backend);
  }
}

// Fails on NaN.
template <typename Expected>
testing::AssertionResult AllNear(std::span<const float> actual, const Expected& expected,
                                 double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "sizes differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance) continue;
    return testing::AssertionFailure()
           << "[" << i << "] is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace ropewalk
