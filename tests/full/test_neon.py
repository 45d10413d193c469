"""The NEON kernels, cross-compiled and emulated, give the bits of this machine's."""

import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.e2e.support.model_files import BIN

ROOT = Path(__file__).parents[2]
COMPILER = "aarch64-linux-gnu-g++"
FLAGS = [
    *("-std=c++20", "-O3", "-ffp-contract=off", "-fno-math-errno", f"-I{ROOT}"),
    "-fno-delete-null-pointer-checks",  # as in cmake/Compiler.cmake
    *("-DHWY_COMPILE_ONLY_STATIC", "-DHWY_BASELINE_TARGETS=HWY_NEON", "-idirafter", "/usr/include"),
]
SOURCES = [
    *ROOT.glob("kernels/cpu/model/*.cc"),
    *ROOT.glob("kernels/cpu/simd_*.cc"),
    *(ROOT / "kernels/cpu/tensor" / name for name in ("product_block.cc", "softmax_run.cc")),
    *(ROOT / "kernels/quant" / name for name in ("decode.cc", "dtype.cc")),
    ROOT / "kernels/cpu/simd/panels.cc",
    ROOT / "tests/kernels/simd_digests.cc",
]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this machine is not x86-64")
@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which("qemu-aarch64")),
    reason="the aarch64 cross compiler or qemu-user is not installed",
)
def test_every_kernel_gives_the_same_bits(tmp_path):
    def compile_(source):
        subprocess.run([COMPILER, *FLAGS, "-c", source], cwd=tmp_path, check=True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_, SOURCES))
    program = tmp_path / "simd_digests"
    subprocess.run([COMPILER, "-static", *tmp_path.glob("*.o"), "-o", program], check=True)
    found = subprocess.check_output(["qemu-aarch64", "-cpu", "max", program], text=True)
    expected = subprocess.check_output([BIN / "simd_digests"], text=True)
    assert found.splitlines() == expected.splitlines()
    assert len(set(found.splitlines())) > 120
