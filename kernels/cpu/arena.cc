#include "kernels/cpu/arena.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace ropewalk {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSlabBytes = 128 << 20;
// Follows each buffer, so that AddressSanitizer sees an overrun.
constexpr int64_t kGuardBytes = 64;

StatusOr<Buffer> MapSlab(int64_t bytes) {
  const int64_t mapped_bytes = bytes + kHugePage;
  void* mapped = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    return ResourceExhausted("cannot allocate {} bytes: {}", bytes, std::strerror(errno));
  }
  // Only advice: without huge pages everything still works, a little slower.
  madvise(mapped, mapped_bytes, MADV_HUGEPAGE);
  const uintptr_t skip = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  return Buffer(static_cast<std::byte*>(mapped) + skip, [=](std::byte*) {
    ASAN_UNPOISON_MEMORY_REGION(mapped, mapped_bytes);
    munmap(mapped, mapped_bytes);
  });
}

}  // namespace

StatusOr<Buffer> Arena::Allocate(int64_t bytes) {
  const int64_t size = RoundUp<int64_t>(bytes, 64) + kGuardBytes;
  Buffer buffer;
  if (size > kSlabBytes / 2) {
    RW_ASSIGN_OR_RETURN(buffer, MapSlab(size));
  } else {
    if (slab_ == nullptr || used_ + size > kSlabBytes) {
      RW_ASSIGN_OR_RETURN(slab_, MapSlab(kSlabBytes));
      used_ = 0;
    }
    buffer = Buffer(slab_, slab_.get() + used_);
    used_ += size;
  }
  ASAN_POISON_MEMORY_REGION(buffer.get() + bytes, size - bytes);
  return buffer;
}

}  // namespace ropewalk
