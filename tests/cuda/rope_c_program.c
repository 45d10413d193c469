/* A C program that links the RoPE library and nothing else. None of its calls reaches a device. */
#include <stdio.h>

#include "kernels/rope.h"

static int failures = 0;

static void Expect(int32_t found, int32_t wanted, int line) {
  if (found == wanted) return;
  printf("line %d: %d, not %d\n", line, found, wanted);
  ++failures;
}

#define EXPECT(call, wanted) Expect(call, wanted, __LINE__)

int main(void) {
  float x[1] = {0};
  EXPECT(cuda_rope_freqs(NULL, 8, 8, 1e4F, 1, NULL), ROPEWALK_ROPE_NULL_POINTER);
  EXPECT(cuda_rope_freqs(x, 8, 7, 1e4F, 1, NULL), ROPEWALK_ROPE_BAD_SIZE);
  EXPECT(cuda_rope_freqs(x, -1, 8, 1e4F, 1, NULL), ROPEWALK_ROPE_BAD_SIZE);
  EXPECT(cuda_rope_freqs(x, 8, 8, 0, 1, NULL), ROPEWALK_ROPE_BAD_BASE);
  EXPECT(cuda_rope_freqs(x, 8, 8, 1e4F, -1, NULL), ROPEWALK_ROPE_BAD_BASE);
  EXPECT(cuda_rope_freqs(x, 0, 8, 1e4F, 1, NULL), 0);
  EXPECT(cuda_rope_forward(x, NULL, x, 1, 1, 1, 2, 0, NULL), ROPEWALK_ROPE_NULL_POINTER);
  EXPECT(cuda_rope_forward(x, x, x, 1, 1, 1, 3, 0, NULL), ROPEWALK_ROPE_BAD_SIZE);
  EXPECT(cuda_rope_forward(x, x, x, 1, 1, 1, 2, -1, NULL), ROPEWALK_ROPE_BAD_SIZE);
  EXPECT(cuda_rope_forward(x, x, x, INT32_MAX, INT32_MAX, 1, 2, 0, NULL), ROPEWALK_ROPE_BAD_SIZE);
  EXPECT(cuda_rope_forward(x, x, x, 0, 5, 1, 2, 0, NULL), 0);
  EXPECT(cuda_rope_qk(x, x, x, x, NULL, 1, 1, 1, 1, 2, 0, NULL), ROPEWALK_ROPE_NULL_POINTER);
  EXPECT(cuda_rope_qk(x, x, x, x, x, 1, 1, 1, -1, 2, 0, NULL), ROPEWALK_ROPE_BAD_SIZE);
  return failures == 0 ? 0 : 1;
}
