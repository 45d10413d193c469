// Memory for tensors on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ropewalk::tensor {

// Aligned to 64 bytes, or null. Large blocks are in huge pages, and some are kept for reuse when
// they are freed: faulting fresh pages in takes longer than most ops take to fill them. At most
// `spare` bytes stay kept beside the new block.
std::byte* AllocateHostMemory(int64_t bytes, int64_t spare);
void FreeHostMemory(std::byte* memory, int64_t bytes);

}  // namespace ropewalk::tensor
