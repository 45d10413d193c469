/* Rotary position embedding on a CUDA device. Link with -lropewalk_rope.
 *
 * Tensors are f32 in device memory, laid out [batch, seq_len, heads, head_dim]. Each call returns 0
 * or an error code, and is asynchronous on `stream`, a cudaStream_t or NULL. */
#ifndef ROPEWALK_ROPE_H_
#define ROPEWALK_ROPE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A positive error code is a cudaError_t. */
enum {
  ROPEWALK_ROPE_NULL_POINTER = -1,
  /* A negative size or offset, an odd head_dim, or more than 2^40 values in a tensor. */
  ROPEWALK_ROPE_BAD_SIZE = -2,
  /* base or alpha is not a positive, finite number. */
  ROPEWALK_ROPE_BAD_BASE = -3
};

/* Fills the table of angles, [max_seq_len, d / 2] with d = head_dim:
 *   freqs[p][i] = p * (base * alpha^(d / (d - 2)))^(-2i / d)
 * alpha is the NTK scaling, and 1 is plain RoPE. At d = 2 the one frequency is 1. */
int32_t cuda_rope_freqs(float* freqs, int32_t max_seq_len, int32_t head_dim, float base,
                        float alpha, void* stream);

/* Turns each pair of neighbours in token s by the angles of position s + offset. The caller makes
 * sure that offset + seq_len <= max_seq_len. `output` may be `input`. */
int32_t cuda_rope_forward(const float* input, const float* freqs, float* output, int32_t batch,
                          int32_t seq_len, int32_t n_heads, int32_t head_dim, int32_t offset,
                          void* stream);

/* The same for queries and keys, in one launch. */
int32_t cuda_rope_qk(const float* q, const float* k, const float* freqs, float* q_out, float* k_out,
                     int32_t batch, int32_t seq_len, int32_t n_q_heads, int32_t n_kv_heads,
                     int32_t head_dim, int32_t offset, void* stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* ROPEWALK_ROPE_H_ */
