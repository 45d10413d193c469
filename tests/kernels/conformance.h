// The conformance suite runs on whichever backends its program supplies: each instruction set of
// this CPU, the CUDA backend under the SIMT executor, or a GPU. Those two have the CPU beside them.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <vector>

#include "kernels/backend.h"
#include "tests/support/device_rows.h"

namespace ropewalk::kernels {

// They must all give the same bits.
std::vector<std::unique_ptr<Backend>> BackendsUnderTest(int threads);

// Whether they are simulated, and so too slow for many repeats.
bool BackendsAreSimulated();

template <typename Body>
void ForEachTarget(const Body& body, int threads = 2) {
  for (const std::unique_ptr<Backend>& backend : BackendsUnderTest(threads)) {
    SCOPED_TRACE(backend->info().name);
    ASSERT_TRUE(backend->ReserveScratch({300, 4608, 40000, 8}).ok());
    body(*backend);
    EXPECT_EQ(backend->EndStep(), OkStatus());
  }
}

// Fails on NaN.
template <typename Expected>
testing::AssertionResult AllNear(std::span<const float> actual, const Expected& expected,
                                 double tolerance, double relative = 0) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "sizes differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance + relative * std::abs(expected[i])) continue;
    return testing::AssertionFailure()
           << "[" << i << "] is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace ropewalk::kernels
