// What the stand-ins for cuBLAS and cuSOLVER share. Those libraries follow LAPACK's conventions, so
// the machine's own LAPACK does their arithmetic.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "tests/simt/memory.h"

namespace ropewalk::simt {

// Whether a column-major matrix has valid sizes, and lies aligned in device memory.
template <typename T>
bool IsDeviceMatrix(const T* data, int rows, int columns = 1, int leading = INT32_MAX) {
  if (rows < 0 || columns < 0 || leading < std::max(1, rows)) return false;
  return rows == 0 || columns == 0 ||
         (reinterpret_cast<uintptr_t>(data) % sizeof(T) == 0 &&
          IsDeviceMemory(data, (int64_t{leading} * (columns - 1) + rows) * sizeof(T)));
}

// Calls a Fortran routine, and returns what went wrong, or nothing.
template <typename... Arguments>
std::string Lapack(const char* name, Arguments*... arguments) {
  static void* const library = dlopen("liblapack.so.3", RTLD_NOW | RTLD_LOCAL);
  void* routine = library != nullptr ? dlsym(library, name) : nullptr;
  if (routine == nullptr) return std::string("the stand-in needs liblapack.so.3 for ") + name;
  // The lengths of up to four strings follow.
  reinterpret_cast<void (*)(Arguments*..., size_t, size_t, size_t, size_t)>(routine)(arguments...,
                                                                                     1, 1, 1, 1);
  return {};
}

}  // namespace ropewalk::simt
