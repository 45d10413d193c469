// Seeded calls of each tensor routine and range kernel, which give their results as numbers. Any
// two devices can so be compared.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "kernels/device.h"

namespace ropewalk::kernels {

// One run's memory and results.
class Rig {
 public:
  explicit Rig(Device& device) : device(device) {}
  Rig(const Rig&) = delete;

  Status Compute(const tensor::Routine& routine) { return device.Compute(routine, stop_); }
  template <typename T>
  Status Run(const T& kernel, int64_t items, double cost) {
    return device.Run(&kernel, items, cost, stop_);
  }

  template <typename T>
  T* Put(const std::vector<T>& values) {
    return static_cast<T*>(PutBytes(std::as_bytes(std::span(values))));
  }

  template <typename T>
  T* Random(int64_t count) {
    std::vector<T> values(count);
    for (T& value : values) {
      value = std::is_integral_v<T> ? static_cast<T>(random_()) : static_cast<T>(Uniform());
    }
    return Put(values);
  }

  // Adds to `results`. An integer of 64 bits becomes two numbers.
  template <typename T>
  void Report(const T* from, int64_t count) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
      Report(reinterpret_cast<const int32_t*>(from), 2 * count);
    } else {
      std::vector<T> values(count);
      GetBytes(from, std::as_writable_bytes(std::span(values)));
      results.insert(results.end(), values.begin(), values.end());
    }
  }

  double Uniform() { return std::uniform_real_distribution(-1.0, 1.0)(random_); }

  Device& device;
  std::vector<double> results;
  int64_t checks = 0;
  int64_t allowed_checks = INT64_MAX;

 private:
  void* PutBytes(std::span<const std::byte> bytes);
  void GetBytes(const void* from, std::span<std::byte> to);

  StopCondition stop_ = {.cancelled = [this] { return ++checks > allowed_checks; }};
  std::mt19937_64 random_{1};
  std::vector<Buffer> buffers_;
};

struct Scenario {
  std::string name;
  // Between backends, on magnitudes if `signs_are_free`.
  double tolerance;
  std::function<Status(Rig&)> run;
  bool signs_are_free = false;
};

// Matrices have about `size` rows.
std::vector<Scenario> Scenarios(int size);

}  // namespace ropewalk::kernels
