// Finds the quickest way to cut up each of a model's products on the device at hand.
#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "base/status.h"
#include "base/system.h"
#include "kernels/backend.h"

namespace ropewalk::engine {

struct TuningOptions {
  // Keeps the choices for the next load. Empty for none.
  std::filesystem::path folder;
  int max_tokens = 0;  // that the backend's scratch holds
  // A smaller matrix takes as long as its launch, however it is cut.
  int64_t least_weights = 1 << 20;
  // What is left after this keeps its default, until the next load.
  Clock::duration time_limit = std::chrono::seconds(10);
  std::function<Clock::time_point()> now = Clock::now;
};

// Fails only if the device does.
Status TuneProducts(kernels::Backend& backend, std::span<const Matrix> matrices,
                    const TuningOptions& options);

}  // namespace ropewalk::engine
