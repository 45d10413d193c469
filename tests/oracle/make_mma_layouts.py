"""Records where CuTe says that each lane's elements of a tensor-core operand lie.

Usage: python tests/oracle/make_mma_layouts.py CUTLASS_INCLUDE CUDA_INCLUDE
The first is the folder that holds cute/, as in NVIDIA's nvidia-cutlass package.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = r"""
#include <cstdio>
#include <cute/tensor.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
using namespace cute;

// A layout maps (lane, element) to a column-major index: of [m][k], [n][k] or [m][n].
template <typename Layout>
void Print(const char* name, char operand, int rows) {
  std::printf("%s %c", name, operand);
  for (int lane = 0; lane < 32; ++lane) {
    for (int element = 0; element < size<1>(Layout{}); ++element) {
      const int index = Layout{}(lane, element);
      if (operand == 'B') std::printf(" %d %d", index / rows, index % rows);
      else std::printf(" %d %d", index % rows, index / rows);
    }
  }
  std::printf("\n");
}

template <typename Instruction>
void PrintAll(const char* name) {
  Print<typename MMA_Traits<Instruction>::ALayout>(name, 'A', 16);
  Print<typename MMA_Traits<Instruction>::BLayout>(name, 'B', 8);
  Print<typename MMA_Traits<Instruction>::CLayout>(name, 'C', 16);
}

int main() {
  PrintAll<SM80_16x8x32_S32S8S8S32_TN>("s8 32");
  PrintAll<SM80_16x8x16_S32S8S8S32_TN>("s8 16");
  PrintAll<SM80_16x8x16_F32F16F16F32_TN>("f16 16");
}
"""

if __name__ == "__main__":
    includes = [f"-I{folder}{part}" for folder in sys.argv[1:] for part in ("", "/cccl")]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "layouts"
        command = ["g++", "-std=c++17", "-w", *includes, "-xc++", "-", "-o", program]
        subprocess.run(command, input=PROGRAM, text=True, check=True)
        layouts = subprocess.check_output([program])
    (Path(__file__).parents[1] / "data" / "mma_layouts.txt").write_bytes(layouts)
