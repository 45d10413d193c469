"""The hot kernels spill no registers, and hold the instructions that they were written for."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.e2e.support.model_files import BIN

OBJECTS = BIN.parent / "kernels/cuda/CMakeFiles/ropewalk_cuda_model.dir/model"
WIDE_LOAD = r"LDG\.E\.128"
HALF_MMA = r"HMMA\.16816\.F32"
STAGING = [r"LDGSTS\S*\.128", r"LDS\.128"]
# By a pattern of its name: a kernel's file, the number of its variants, and what each must hold.
HOT_KERNELS = {
    "NarrowMatMulKernel.*TiledWeights": (
        "matmul_quantized",
        32,
        [r"IMMA\.168(32|16)\.S8\.S8", WIDE_LOAD],
    ),
    "WideMatMulKernel.*TiledWeights": (
        "matmul_quantized",
        16,
        [r"IMMA\.168(32|16)\.S8\.S8", WIDE_LOAD, *STAGING],
    ),
    "NarrowMatMulKernel.*CompactWeights": ("matmul_quantized", 24, [r"IMMA\.168(32|16)\.S8\.S8"]),
    "NarrowMatMulKernel.*RoundedWeights": ("matmul_rounded", 4, [HALF_MMA, WIDE_LOAD]),
    "WideMatMulKernel.*RoundedWeights": ("matmul_rounded", 1, [HALF_MMA, WIDE_LOAD, *STAGING]),
    "RoundKernel": ("quantize", 1, []),
    "DeltaRuleKernel": ("delta_rule", 1, []),
    "FloatMatMulKernel": ("matmul_floats", 6, [WIDE_LOAD]),
    "QuantizeKernel": ("quantize", 1, [WIDE_LOAD]),
    "AttentionKernel": ("attention", 2, [HALF_MMA, *STAGING]),
    "FoldSegmentsKernel": ("attention", 1, []),
    "NormKernel": ("norm", 1, []),
    "RopeAndStoreKernel": ("rope", 3, []),
    "SampleKernel": ("sample", 1, [r"LDG?\.E\.128"]),
}

pytestmark = pytest.mark.skipif(not OBJECTS.exists(), reason="this build does not use nvcc")


def cuobjdump(*args):
    tools = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin")
    path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])
    return subprocess.check_output(["cuobjdump", *args], text=True, env={"PATH": path})


@pytest.fixture(scope="module")
def machine_code():
    """For each architecture, each function's SASS by its mangled name."""
    functions = {}
    for file in {file for file, _, _ in HOT_KERNELS.values()}:
        listing = cuobjdump("--dump-sass", OBJECTS / f"{file}.cu.o")
        for architecture, code in re.findall(
            r"code for (sm_\d+)(.*?)(?=code for|\Z)", listing, re.S
        ):
            for function in code.split("Function : ")[1:]:
                functions.setdefault(architecture, {})[function.split()[0]] = function
    assert functions
    return functions


@pytest.mark.parametrize("kernel", HOT_KERNELS)
def test_a_hot_kernel_has_its_instructions_and_never_uses_local_memory(machine_code, kernel):
    _, variants, wanted = HOT_KERNELS[kernel]
    for architecture, functions in machine_code.items():
        found = {name: code for name, code in functions.items() if re.search(rf"\d{kernel}", name)}
        assert len(found) == variants
        for name, code in found.items():
            # Spills are among these, as is an array that is indexed at run time.
            assert not re.search(r"\b(LDL|STL)\b", code), (architecture, name)
            for instruction in wanted:
                assert re.search(instruction, code), (architecture, name, instruction)


def variants(machine_code, kernel):
    found = [
        code
        for each in machine_code.values()
        for name, code in each.items()
        if re.search(kernel, name)
    ]
    assert found
    return found


def between_mmas(code):
    return code[code.index("MMA") : code.rindex("MMA")]


def test_no_branch_comes_between_a_products_mmas(machine_code):
    for kernel in "MatMulKernel.*TiledWeights", "MatMulKernel.*RoundedWeights":
        assert not any("BRA" in between_mmas(code) for code in variants(machine_code, kernel))


def test_attentions_exponentials_divide_nothing_at_run_time(machine_code):
    # Of 68 exponentials. A query's scale, its weights' and its total take a few.
    for code in variants(machine_code, "15AttentionKernel"):
        assert between_mmas(code).count("MUFU.RCP") < 12


def test_the_samplers_atomics_are_single_instructions(machine_code):
    for code in variants(machine_code, "SampleKernel"):
        assert "ATOMS.ADD" in code and "ATOMS.CAS" not in code
