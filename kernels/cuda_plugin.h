// What the CUDA plug-in offers. This header needs no CUDA Toolkit.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"

namespace ropewalk {

namespace tensor {
class Gpu;
}

struct CudaDevice {
  std::string name;
  int capability = 0;  // 90 for compute capability 9.0
  int64_t memory_bytes = 0;
  Status usable;  // why not, if this build cannot run on it
};

struct CudaOptions {
  int device = 0;
  int threads = 1;  // for packing weights
  bool graphs = true;
};

// `batch` products c[m][n] = a[m][k] * b[k][n] of contiguous, row-major matrices in device memory.
// They are summed in f32.
struct DenseProduct {
  DType type = DType::kF32;  // of all three: F32, F16 or BF16
  int batch = 1, m = 0, n = 0, k = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  // The operand is stored as its transpose.
  bool transpose_a = false, transpose_b = false;
};

class CudaBackend : public Backend {
 public:
  // By cuBLAS, which is loaded on first use. Its bits may depend on the sizes, so models do not use
  // it.
  virtual Status Multiply(const DenseProduct& product) = 0;
};

// The plug-in exports one of these under kCudaPluginSymbol. It passes C++ types, so it only works
// with the program that it was built with.
struct CudaPlugin {
  const char* version;
  StatusOr<std::vector<CudaDevice>> (*list_devices)();
  StatusOr<std::unique_ptr<CudaBackend>> (*make_backend)(const CudaOptions& options);
  // `index` is a usable device's. Nothing is set up on it before the first use.
  std::shared_ptr<tensor::Gpu> (*open_tensor_gpu)(int index);
};

inline constexpr char kCudaPluginSymbol[] = "ropewalk_cuda_plugin";

}  // namespace ropewalk
