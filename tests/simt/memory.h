// The simulated device's memory. The host cannot touch it except while the device runs, it starts
// as poison, and each allocation ends at a guard page. Thread-safe.
#pragma once

#include <cstddef>

namespace ropewalk::simt {

void* AllocateDeviceMemory(size_t bytes, int device);
// False if it is not the start of a live allocation.
bool FreeDeviceMemory(void* memory);
size_t DeviceBytesInUse(int device);

// Whether the range lies within one allocation.
bool IsDeviceMemory(const void* address, size_t bytes);
// The device whose allocation holds the range, or -1.
int DeviceOf(const void* address, size_t bytes);
// Whether the address is mapped, but not the device's.
bool IsHostMemory(const void* address);

// Opens device memory for its lifetime.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

}  // namespace ropewalk::simt
