#include "kernels/tensor/heavy/cpu/cpu_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/panels.h"
#include "kernels/tensor/heavy/cpu/fft.h"
#include "kernels/tensor/heavy/cpu/linear_algebra.h"
#include "kernels/tensor/heavy/cpu/multiply.h"
#include "kernels/tensor/heavy/lent_backend.h"

namespace ropewalk {

#if defined(__x86_64__)
namespace N_AVX2 {
extern const heavy::SimdKernels kHeavyKernels;
}
namespace N_AVX3 {
extern const heavy::SimdKernels kHeavyKernels;
}
namespace N_AVX3_DL {
extern const heavy::SimdKernels kHeavyKernels;
}
#else
namespace N_NEON {
extern const heavy::SimdKernels kHeavyKernels;
}
#endif

namespace heavy {
namespace {

const SimdKernels& SimdKernelsOf([[maybe_unused]] std::string_view target) {
#if defined(__x86_64__)
  if (target == "AVX-512-VNNI") return N_AVX3_DL::kHeavyKernels;
  return target == "AVX-512" ? N_AVX3::kHeavyKernels : N_AVX2::kHeavyKernels;
#else
  return N_NEON::kHeavyKernels;
#endif
}

void SoftmaxOfDoubles(const double* from, int64_t length, double* to) {
  const double largest = *std::max_element(from, from + length);
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += to[i] = std::exp(from[i] - largest);
  for (int64_t i = 0; i < length; ++i) to[i] /= sum;
}

class PoolKernels final : public Kernels {
 public:
  PoolKernels(int threads, const std::string& target)
      : pool_(ThreadPool::Shared(threads)),
        simd_(SimdKernelsOf(target)),
        backend_([=] { return MakeCpuBackend(threads, target); }) {}

  Status Multiply(const Product& product, Call& call) override {
    return heavy::Multiply(product, Update::kStore, simd_, {*pool_, call});
  }

  Status Run(const IndexKernel& kernel, int64_t items, int64_t cost, Call& call) override {
    return std::visit(
        [&](const auto& body) {
          return Slices(*pool_, call).ForEach(items, static_cast<double>(cost), body);
        },
        kernel);
  }

  Status Softmax(const Runs& runs, Call& call) override {
    const double cost = 50 + static_cast<double>(runs.length) * (runs.doubles ? 20 : 2);
    return Slices(*pool_, call).ForEach(runs.batch, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin * runs.length; i < end * runs.length; i += runs.length) {
        if (runs.doubles) {
          SoftmaxOfDoubles(static_cast<const double*>(runs.from) + i, runs.length,
                           static_cast<double*>(runs.to) + i);
        } else {
          simd_.softmax(static_cast<const float*>(runs.from) + i, runs.length,
                        static_cast<float*>(runs.to) + i);
        }
      }
    });
  }

  Status Fft(const Runs& runs, bool inverse, Call& call) override {
    return heavy::Fft(runs, inverse, {*pool_, call}, call);
  }

  Status Cholesky(const Matrices& a, int32_t* failed, Call& call) override {
    return heavy::Cholesky(a, failed, simd_, {*pool_, call});
  }

  Status Lu(const Matrices& a, int32_t* swaps, Call& call) override {
    return heavy::Lu(a, swaps, simd_, {*pool_, call});
  }

  Status Qr(const Matrices& a, const Matrices& q, Call& call) override {
    return heavy::Qr(a, q, simd_, {*pool_, call});
  }

  Status Eigh(const Matrices& a, double* values, int32_t* failed, Call& call) override {
    return heavy::Eigh(a, values, failed, simd_, {*pool_, call}, call);
  }

  Status SolveTriangular(const Matrices& a, bool lower, const Matrices& b, Call& call) override {
    return heavy::SolveTriangular(a, lower, b, simd_, {*pool_, call});
  }

  StatusOr<Matrix> Pack(DType type, int rows, int columns, const std::byte* stored,
                        Call& call) override {
    Matrix matrix = {type, rows, columns};
    const int64_t bytes = PanelBytes(matrix);
    const int panels = 2 * Bands(rows);
    RW_ASSIGN_OR_RETURN(matrix.packed, call.Allocate(panels * bytes));
    const auto pack = [&](int64_t begin, int64_t end) {
      for (auto i = static_cast<int>(begin); i < end; ++i) {
        std::byte* panel = Panel(matrix, i / 2, i % 2);
        std::memset(panel, 0, bytes);
        if (const int first = i * kPanelRows; first < rows) {
          PackPanel(type, stored + first * RowBytes(type, columns),
                    std::min(kPanelRows, rows - first), columns, panel);
        }
      }
    };
    RW_RETURN_IF_ERROR(Slices(*pool_, call).ForEach(panels, static_cast<double>(bytes), pack));
    return matrix;
  }

  Status WithBackend(const ScratchLimits& limits,
                     const std::function<void(Backend&)>& use) override {
    return backend_.Use(limits, use);
  }

 private:
  std::shared_ptr<ThreadPool> pool_;
  const SimdKernels& simd_;
  LentBackend backend_;
};

}  // namespace

StatusOr<Kernels*> CpuKernels(int threads, std::string_view simd_target) {
  static std::mutex mutex;
  static auto& opened = *new std::map<std::pair<int, std::string>, std::unique_ptr<Kernels>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Kernels>& kernels = opened[{threads, std::string(simd_target)}];
  if (kernels == nullptr) {
    // It picks the target, or says why it cannot.
    RW_ASSIGN_OR_RETURN(const std::unique_ptr<Backend> probe, MakeCpuBackend(threads, simd_target));
    kernels = std::make_unique<PoolKernels>(threads, probe->info().name);
  }
  return kernels.get();
}

}  // namespace heavy
}  // namespace ropewalk
