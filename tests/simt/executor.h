// Runs a CUDA kernel on the host, with a fiber for each thread.
//
// Blocks run one at a time. Warps take turns in an order shuffled by seed, and each runs as far as
// it can, to the next barrier. So where a barrier is missing, one warp is far ahead of another.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace ropewalk::simt {

inline constexpr int kWarpSize = 32;
inline constexpr size_t kMaxSharedBytes = 48 << 10;
// Fresh memory is full of this, which is NaN as any kind of float.
inline constexpr int kPoison = 0xFF;

// Returns what went wrong, or nothing.
std::string RunGrid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel,
                    uint32_t seed);

// The rest is for a running kernel.

// Ends the kernel with an error. Its stack is abandoned, not unwound.
[[noreturn]] void Trap(const char* message);

// Waits until all 32 lanes have called with the same instruction, which then runs once, on each
// lane's operands.
using WarpInstruction = void (*)(void* const* operands);
void ExecuteTogether(WarpInstruction instruction, void* operands);

void* SharedMemory(size_t bytes);
bool IsShared(const void* address, size_t bytes);

// The copy happens when this thread waits, and until then the destination holds poison.
void DeferCopy(void* to, const void* from, size_t bytes);
void FinishCopies();
void CloseCopyGroup();
// All but so many of the latest closed groups.
void FinishCopyGroups(int pending);

}  // namespace ropewalk::simt
