// The C functions of kernels/rope.h.
#include <algorithm>

#include "kernels/cuda/common/launch.h"
#include "kernels/cuda/common/warp.h"
#include "kernels/rope.h"

namespace ropewalk::kernels::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMaxBlocks = 4096;
constexpr double kMaxValues = 0x1p40;

// Calls visit(i) for this thread's share of the indexes below `count`.
template <typename Visit>
RW_DEVICE void ForEachIndex(int64_t count, const Visit& visit) {
  const int64_t stride = int64_t{kThreads} * gridDim.x;
  for (int64_t i = int64_t{kThreads} * blockIdx.x + Thread(); i < count; i += stride) visit(i);
}

struct TableParams {
  float* angles;
  int64_t count;
  int pairs;
  double log_base;
  bool operator==(const TableParams&) const = default;
};

__global__ void AngleTableKernel(TableParams p) {
  ForEachIndex(p.count, [&](int64_t i) {
    const int64_t position = i / p.pairs;
    const double frequency = PortableExp(-p.log_base * static_cast<double>(i % p.pairs) / p.pairs);
    p.angles[i] = static_cast<float>(static_cast<double>(position) * frequency);
  });
}

struct Heads {
  const float* in;
  float* out;
  int count;
  bool operator==(const Heads&) const = default;
};

struct RotateParams {
  Heads q, k;
  const float* angles;
  int64_t count;  // tokens times pairs
  int seq_len, pairs, offset;
  bool operator==(const RotateParams&) const = default;
};

RW_DEVICE SinCos SinCosOfRadians(float radians) {
  if (!(fabsf(radians) < INFINITY)) return {NAN, NAN};
  const double turns = radians / kTwoPi;
  return SinCosOfTurns(static_cast<uint64_t>((turns - floor(turns)) * 0x1p63) << 1);
}

// A thread takes one pair of one token through all heads, which share its angle.
__global__ void RotateKernel(RotateParams p) {
  ForEachIndex(p.count, [&](int64_t i) {
    const int64_t token = i / p.pairs;
    const int64_t pair = i % p.pairs;
    const SinCos turn = SinCosOfRadians(p.angles[(token % p.seq_len + p.offset) * p.pairs + pair]);
    const auto rotate = [&](const Heads& heads) {
      for (int head = 0; head < heads.count; ++head) {
        const int64_t at = 2 * ((token * heads.count + head) * p.pairs + pair);
        float first = heads.in[at];
        float second = heads.in[at + 1];
        Rotate(first, second, turn);
        heads.out[at] = first;
        heads.out[at + 1] = second;
      }
    };
    rotate(p.q);
    rotate(p.k);
  });
}

template <typename Params>
int32_t Start(void (*kernel)(Params), const Params& params, void* stream) {
  if (params.count == 0) return 0;
  const auto blocks =
      static_cast<int>(std::min(DivideUp<int64_t>(params.count, kThreads), kMaxBlocks));
  return KernelLaunch({"rope library"}, kernel, {blocks}, kThreads, params)
      .Start(static_cast<cudaStream_t>(stream));
}

bool IsUsableBase(float value) { return value > 0 && value < INFINITY; }

}  // namespace
}  // namespace ropewalk::kernels::cuda

int32_t cuda_rope_freqs(float* freqs, int32_t max_seq_len, int32_t head_dim, float base,
                        float alpha, void* stream) {
  namespace cuda = ropewalk::kernels::cuda;
  if (freqs == nullptr) return ROPEWALK_ROPE_NULL_POINTER;
  if (max_seq_len < 0 || head_dim < 0 || head_dim % 2 != 0 ||
      0.5 * max_seq_len * head_dim > cuda::kMaxValues) {
    return ROPEWALK_ROPE_BAD_SIZE;
  }
  if (!cuda::IsUsableBase(base) || !cuda::IsUsableBase(alpha)) return ROPEWALK_ROPE_BAD_BASE;
  const double exponent = head_dim > 2 ? head_dim / (head_dim - 2.0) : 0;
  const double log_base = ropewalk::PortableLog(base) + exponent * ropewalk::PortableLog(alpha);
  const int pairs = head_dim / 2;
  return cuda::Start(cuda::AngleTableKernel, {freqs, int64_t{max_seq_len} * pairs, pairs, log_base},
                     stream);
}

int32_t cuda_rope_qk(const float* q, const float* k, const float* freqs, float* q_out, float* k_out,
                     int32_t batch, int32_t seq_len, int32_t n_q_heads, int32_t n_kv_heads,
                     int32_t head_dim, int32_t offset, void* stream) {
  namespace cuda = ropewalk::kernels::cuda;
  if (q == nullptr || k == nullptr || freqs == nullptr || q_out == nullptr || k_out == nullptr) {
    return ROPEWALK_ROPE_NULL_POINTER;
  }
  if (std::min({batch, seq_len, n_q_heads, n_kv_heads, head_dim, offset}) < 0 ||
      head_dim % 2 != 0 ||
      1.0 * batch * seq_len * std::max({n_q_heads, n_kv_heads, 1}) * head_dim > cuda::kMaxValues) {
    return ROPEWALK_ROPE_BAD_SIZE;
  }
  const int pairs = head_dim / 2;
  return cuda::Start(cuda::RotateKernel,
                     {{q, q_out, n_q_heads},
                      {k, k_out, n_kv_heads},
                      freqs,
                      int64_t{batch} * seq_len * pairs,
                      seq_len,
                      pairs,
                      offset},
                     stream);
}

int32_t cuda_rope_forward(const float* input, const float* freqs, float* output, int32_t batch,
                          int32_t seq_len, int32_t n_heads, int32_t head_dim, int32_t offset,
                          void* stream) {
  return cuda_rope_qk(input, input, freqs, output, output, batch, seq_len, n_heads, 0, head_dim,
                      offset, stream);
}
