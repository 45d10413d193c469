// Finds functions in one of NVIDIA's libraries. They are hundreds of megabytes each and generation
// needs none of them, so they are not linked.
#pragma once

#include <dlfcn.h>

#include <string>

#include "base/status.h"

namespace ropewalk::cuda {

// It is never unloaded.
class SharedLibrary {
 public:
  SharedLibrary(const char* name, int version)
      : file_(fmt::format("lib{}.so.{}", name, version)),
        handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) status_ = Unavailable("{} cannot be loaded: {}", file_, dlerror());
  }

  // The first failure.
  const Status& status() const { return status_; }

  void* Find(const char* symbol) {
    void* address = handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
    if (address == nullptr) status_.Update(Unavailable("{} has no {}", file_, symbol));
    return address;
  }

 private:
  std::string file_;
  void* handle_;
  Status status_;
};

// Compiles only if the pointer has the signature that the library's header gives the symbol.
#define RW_FIND(library, pointer, symbol)                                          \
  ((pointer) = reinterpret_cast<decltype(static_cast<decltype(pointer)>(symbol))>( \
       (library).Find(#symbol)))

}  // namespace ropewalk::cuda
