// What a module may hold. docs/modules.md states each of these.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ropewalk::graph {

inline constexpr size_t kMaxFunctions = 1024;
inline constexpr size_t kMaxNameBytes = 64;
inline constexpr size_t kMaxArguments = 4096;  // of a function, and as many results
inline constexpr int kMaxCallDepth = 32;
// Both hold before and after inlining. An item is an input, a result or an option's value.
inline constexpr int64_t kMaxOps = 65'536;
inline constexpr int64_t kMaxItems = int64_t{1} << 20;

// Constant folding leaves larger values to be computed on the device.
inline constexpr int64_t kMaxFoldedValueBytes = int64_t{64} << 10;
inline constexpr int64_t kMaxFoldedBytes = int64_t{16} << 20;
inline constexpr int64_t kFoldingScratchBytes = int64_t{64} << 20;

inline constexpr size_t kMaxTextBytes = size_t{1} << 20;

}  // namespace ropewalk::graph
