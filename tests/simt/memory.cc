#include "tests/simt/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>

#include "kernels/numeric/math.h"
#include "tests/simt/executor.h"

namespace ropewalk::simt {
namespace {

// cudaMalloc promises this much and no more.
constexpr size_t kAlignment = 256;
// Wide, so that a wrong index that jumps far still lands on nothing.
constexpr size_t kGuardBytes = 1 << 20;

struct Allocation {
  size_t bytes;
  std::byte* pages;
  size_t page_bytes;
  int device;
};

std::mutex mutex;
std::map<const std::byte*, Allocation> allocations;

size_t PageSize() { return sysconf(_SC_PAGESIZE); }

void Protect(int protection) {
  const std::lock_guard lock(mutex);
  for (const auto& [start, allocation] : allocations) {
    mprotect(allocation.pages, allocation.page_bytes, protection);
  }
}

}  // namespace

void* AllocateDeviceMemory(size_t bytes, int device) {
  const size_t page_bytes = RoundUp(bytes, PageSize());
  void* mapped =
      mmap(nullptr, page_bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  std::byte* pages = static_cast<std::byte*>(mapped) + kGuardBytes;
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, kPoison, page_bytes);
  mprotect(pages, page_bytes, PROT_NONE);
  std::byte* start = pages + page_bytes - RoundUp(bytes, kAlignment);
  const std::lock_guard lock(mutex);
  allocations[start] = {bytes, pages, page_bytes, device};
  return start;
}

bool FreeDeviceMemory(void* memory) {
  const std::lock_guard lock(mutex);
  const auto node = allocations.extract(static_cast<std::byte*>(memory));
  if (node) munmap(node.mapped().pages - kGuardBytes, node.mapped().page_bytes + 2 * kGuardBytes);
  return !node.empty();
}

size_t DeviceBytesInUse(int device) {
  const std::lock_guard lock(mutex);
  size_t bytes = 0;
  for (const auto& [start, allocation] : allocations) {
    if (allocation.device == device) bytes += RoundUp(allocation.bytes, kAlignment);
  }
  return bytes;
}

bool IsDeviceMemory(const void* address, size_t bytes) { return DeviceOf(address, bytes) >= 0; }

int DeviceOf(const void* address, size_t bytes) {
  const std::lock_guard lock(mutex);
  const auto* first = static_cast<const std::byte*>(address);
  const auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return -1;
  const auto& [start, allocation] = *std::prev(after);
  // Any word of a kernel's parameters is asked about, so a sum could wrap.
  const size_t offset = reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(start);
  return offset <= allocation.bytes && bytes <= allocation.bytes - offset ? allocation.device : -1;
}

bool IsHostMemory(const void* address) {
  const std::byte* page =
      static_cast<const std::byte*>(address) - reinterpret_cast<uintptr_t>(address) % PageSize();
  unsigned char resident = 0;
  return !IsDeviceMemory(address, 0) && mincore(const_cast<std::byte*>(page), 1, &resident) == 0;
}

DeviceAccess::DeviceAccess() { Protect(PROT_READ | PROT_WRITE); }
DeviceAccess::~DeviceAccess() { Protect(PROT_NONE); }

}  // namespace ropewalk::simt
