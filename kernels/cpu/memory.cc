#include "kernels/cpu/memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace ropewalk::kernels::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSlabBytes = 128 << 20;
// Follows each buffer, so that AddressSanitizer sees an overrun.
constexpr int64_t kGuardBytes = 64;

constexpr int64_t kAlignment = 64;
constexpr int64_t kMostKeptBytes = 256 << 20;
#if defined(__SANITIZE_ADDRESS__)
constexpr int64_t kLeastMappedBytes = INT64_MAX;
#else
constexpr int64_t kLeastMappedBytes = kHugePage;
#endif

struct Block {
  std::byte* memory;
  int64_t bytes;
};

struct KeptBlocks {
  std::mutex mutex;
  std::vector<Block> blocks;       // oldest first
  std::atomic<int64_t> bytes = 0;  // written under the lock
};

KeptBlocks& Kept() {
  static auto* const kept = new KeptBlocks;
  return *kept;
}

// It starts on a huge page. `bytes` is a multiple of any size of small page.
std::byte* Map(int64_t bytes, int flags) {
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const int64_t skip = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* memory = static_cast<std::byte*>(mapped) + skip;
  if (skip > 0) munmap(mapped, skip);
  munmap(memory + bytes, kHugePage - skip);
  // Only advice: without huge pages everything still works, a little slower.
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

// The last part of a huge page stays in small pages, so that little is resident beyond the quota.
int64_t MappedBytes(int64_t bytes) { return RoundUp<int64_t>(bytes, 64 << 10); }

std::byte* TakeKept(int64_t bytes) {
  KeptBlocks& kept = Kept();
  const std::lock_guard lock(kept.mutex);
  for (size_t i = kept.blocks.size(); i-- > 0;) {
    if (kept.blocks[i].bytes != bytes) continue;
    std::byte* memory = kept.blocks[i].memory;
    kept.blocks.erase(kept.blocks.begin() + i);
    kept.bytes -= bytes;
    return memory;
  }
  return nullptr;
}

void KeepAtMost(int64_t bytes) {
  KeptBlocks& kept = Kept();
  while (kept.bytes > bytes) {
    std::unique_lock lock(kept.mutex);
    if (kept.blocks.empty()) return;
    const Block oldest = kept.blocks.front();
    kept.blocks.erase(kept.blocks.begin());
    kept.bytes -= oldest.bytes;
    lock.unlock();
    munmap(oldest.memory, oldest.bytes);
  }
}

void Recycle(std::byte* memory, int64_t bytes) {
  if (bytes > kMostKeptBytes) {
    munmap(memory, bytes);
    return;
  }
  {
    KeptBlocks& kept = Kept();
    const std::lock_guard lock(kept.mutex);
    kept.blocks.push_back({memory, bytes});
    kept.bytes += bytes;
  }
  KeepAtMost(kMostKeptBytes);
}

StatusOr<Buffer> MapSlab(int64_t bytes) {
  const int64_t mapped = RoundUp(bytes, kHugePage);
  std::byte* memory = Map(mapped, MAP_NORESERVE);
  if (memory == nullptr) {
    return ResourceExhausted("cannot allocate {} bytes: {}", bytes, std::strerror(errno));
  }
  return Buffer(memory, [mapped](std::byte* freed) {
    ASAN_UNPOISON_MEMORY_REGION(freed, mapped);
    munmap(freed, mapped);
  });
}

}  // namespace

StatusOr<Buffer> Arena::Allocate(int64_t bytes) {
  const int64_t size = RoundUp(bytes, kAlignment) + kGuardBytes;
  Buffer buffer;
  if (size > kSlabBytes / 2) {
    RW_ASSIGN_OR_RETURN(buffer, MapSlab(size));
  } else {
    Buffer slab = slab_.lock();
    if (slab == nullptr || used_ + size > kSlabBytes) {
      RW_ASSIGN_OR_RETURN(slab, MapSlab(kSlabBytes));
      slab_ = slab;
      used_ = 0;
    }
    buffer = Buffer(slab, slab.get() + used_);
    used_ += size;
  }
  ASAN_POISON_MEMORY_REGION(buffer.get() + bytes, size - bytes);
  return buffer;
}

Buffer AllocateRecycled(int64_t bytes, int64_t spare) {
  const int64_t mapped = bytes >= kLeastMappedBytes ? MappedBytes(bytes) : 0;
  std::byte* memory = mapped > 0 ? TakeKept(mapped) : nullptr;
  KeepAtMost(spare);
  if (mapped == 0) {
    // malloc is much quicker than aligned_alloc.
    auto* raw = static_cast<std::byte*>(std::malloc(bytes + kAlignment - 1));
    if (raw == nullptr) return nullptr;
    return {raw + -reinterpret_cast<uintptr_t>(raw) % kAlignment,
            [raw](std::byte*) { std::free(raw); }};
  }
  if (memory == nullptr) memory = Map(mapped, 0);
  if (memory == nullptr) return nullptr;
  return {memory, [mapped](std::byte* freed) { Recycle(freed, mapped); }};
}

}  // namespace ropewalk::kernels::cpu
