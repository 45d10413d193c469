#include "runtime/tensor/host_memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "kernels/math.h"

namespace ropewalk::tensor {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = 2 << 20;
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

std::byte* Map(int64_t bytes) {
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const int64_t skip = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* memory = static_cast<std::byte*>(mapped) + skip;
  if (skip > 0) munmap(mapped, skip);
  munmap(memory + bytes, kHugePage - skip);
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

}  // namespace

std::byte* AllocateHostMemory(int64_t bytes, int64_t spare) {
  const bool mapped = bytes >= kLeastMappedBytes;
  std::byte* reused = mapped ? TakeKept(MappedBytes(bytes)) : nullptr;
  KeepAtMost(spare);
  if (mapped) return reused != nullptr ? reused : Map(MappedBytes(bytes));
  // malloc is much quicker than aligned_alloc. The byte before the block says how far it moved.
  auto* raw = static_cast<std::byte*>(std::malloc(bytes + kAlignment));
  if (raw == nullptr) return nullptr;
  const auto skip = kAlignment - reinterpret_cast<uintptr_t>(raw) % kAlignment;
  raw[skip - 1] = static_cast<std::byte>(skip);
  return raw + skip;
}

void FreeHostMemory(std::byte* memory, int64_t bytes) {
  if (bytes < kLeastMappedBytes) return std::free(memory - static_cast<int>(memory[-1]));
  bytes = MappedBytes(bytes);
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

}  // namespace ropewalk::tensor
