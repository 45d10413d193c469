"""The hot kernels spill no registers, and hold the instructions intended and few others."""

import os
import re
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.e2e.support.model_files import BIN

OBJECTS = BIN.parent / "kernels/cuda/CMakeFiles/ropewalk_cuda_model.dir/model"
WIDE_LOAD = r"LDG\.E\.128"
HALF_MMA = r"HMMA\.16816\.F32"
STAGING = [r"LDGSTS\S*\.128", r"LDS\.128"]
TENSOR_MMA = r"[IH]MMA\."
BYTE_MMA = r"IMMA\.168(32|16)\.S8\.S8"
FILES = (
    *("attention", "delta_rule", "matmul_floats", "matmul_mixed", "matmul_quantized"),
    *("matmul_rounded", "norm", "prepare", "rope", "sample"),
)
# By a pattern of a kernel's name: the number of its variants, and what each must hold.
HOT_KERNELS = {
    "NarrowMatMulKernel.*TiledWeights": (52, [BYTE_MMA, WIDE_LOAD]),
    "WideMatMulKernel.*TiledWeights": (39, [BYTE_MMA, WIDE_LOAD, *STAGING]),
    "NarrowMatMulKernel.*CompactWeights": (27, [BYTE_MMA]),
    "WideMatMulKernel.*CompactWeights": (9, [BYTE_MMA, STAGING[0]]),
    "NarrowMatMulKernel.*RoundedWeights": (4, [HALF_MMA, WIDE_LOAD]),
    "WideMatMulKernel.*RoundedWeights": (1, [HALF_MMA, WIDE_LOAD, *STAGING]),
    "DeltaRuleKernel": (1, []),
    "FloatMatMulKernel": (6, [WIDE_LOAD]),
    "PrepareKernel": (1, []),
    "AttentionKernel": (2, [HALF_MMA, *STAGING]),
    "FoldSegmentsKernel": (1, []),
    "NormKernel": (1, []),
    "RopeAndStoreKernel": (3, []),
    "SampleKernel": (1, [r"LDG?\.E\.128"]),
}
# Instructions for each mma in a product's inner loop. First with one tile of tokens, where an mma
# stands for a fixed number of bytes, then with the narrow kernel's most, and the wide kernel's.
BUDGETS = {
    "Q4_0": (38, 18, 17),
    "Q4_1": (36, 21, 20),
    "Q5_0": (46, 20, 18),
    "Q5_1": (44, 23, 21),
    "Q8_0": (24, 15, 15),
    "Q4_K": (49, 24, 22),
    "Q5_K": (57, 26, 23),
    "Q6_K": (36, 17, 15),
    "IQ4_NL": (56, 23, 20),
    "IQ4_XS": (70, 27, 22),
    "MXFP4": (71, 27, 22),
    "Q2_K": (160, 75, 61),
    "Q3_K": (305, 87, 51),
    "IQ1_S": (200, 64, 44),
    "IQ1_M": (190, 60, 42),
    "IQ2_XXS": (210, 66, 44),
    "IQ2_XS": (165, 54, 38),
    "IQ2_S": (170, 56, 39),
    "IQ3_XXS": (225, 70, 46),
    "IQ3_S": (270, 75, 49),
    "RoundedWeights": (8, 4, 6),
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
    with ThreadPoolExecutor() as pool:
        listings = pool.map(lambda file: cuobjdump("--dump-sass", OBJECTS / f"{file}.cu.o"), FILES)
    for listing in listings:
        for architecture, code in re.findall(
            r"code for (sm_\d+)(.*?)(?=code for|\Z)", listing, re.S
        ):
            for function in code.split("Function : ")[1:]:
                functions.setdefault(architecture, {})[function.split()[0]] = function
    assert functions
    return functions


@pytest.mark.parametrize("kernel", HOT_KERNELS)
def test_a_hot_kernel_has_its_instructions_and_never_uses_local_memory(machine_code, kernel):
    variants, wanted = HOT_KERNELS[kernel]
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
    places = [mma.start() for mma in re.finditer(TENSOR_MMA, code)]
    return code[places[0] : places[-1]]


def inner_loops(code):
    """Each loop that has an mma and no such loop inside, with an instruction on each line."""
    listing = re.findall(r"/\*([0-9a-f]{4,})\*/ +([^;]*);", code)
    index = {int(address, 16): i for i, (address, _) in enumerate(listing)}
    lines = [text for _, text in listing]
    loops, last_end = [], -1
    for end, line in enumerate(lines):
        jump = "BRA" in line and re.search(r"0x([0-9a-f]+)", line)
        if jump and (start := index[int(jump[1], 16)]) > last_end:
            loop = "\n".join(lines[start : end + 1])
            if re.search(TENSOR_MMA, loop):
                loops.append(loop)
                last_end = end
    assert loops
    return loops


def instructions_for_each_mma(code):
    return max(
        (1 + loop.count("\n")) / len(re.findall(TENSOR_MMA, loop)) for loop in inner_loops(code)
    )


def test_no_branch_comes_between_a_products_mmas(machine_code):
    for code in variants(machine_code, "MatMulKernel.*(Tiled|Rounded)Weights"):
        assert not any("BRA" in between_mmas(loop) for loop in inner_loops(code))


@pytest.mark.parametrize("weights", BUDGETS)
def test_a_products_inner_loop_keeps_to_its_budget(machine_code, weights):
    for architecture, functions in machine_code.items():
        found = {}
        for name, code in functions.items():
            pattern = r"(Narrow|Wide)MatMulKernel.*?(?:Block(\w+?)|(RoundedWeights))E.*Li(\d)EEEv"
            if (match := re.search(pattern, name)) and weights in (match[2], match[3]):
                found.setdefault((match[1], int(match[4])), []).append(
                    instructions_for_each_mma(code)
                )
        kernels = ("Narrow", 1), ("Narrow", 4), max(found)
        for kernel, budget in zip(kernels, BUDGETS[weights], strict=True):
            assert max(found[kernel]) <= budget, (architecture, kernel)


def test_attentions_inner_loops_keep_to_their_budget(machine_code):
    # For an f16 cache, and a q8_0 one, whose codes are widened on the way.
    for cache, budget in ("DTypeE1E", 25), ("DTypeE8E", 58):
        for code in variants(machine_code, f"15AttentionKernel.*{cache}"):
            assert instructions_for_each_mma(code) <= budget


def test_attentions_exponentials_divide_nothing_at_run_time(machine_code):
    # Of 68 exponentials. A query's scale, its weights' and its total take a few.
    for code in variants(machine_code, "15AttentionKernel"):
        assert between_mmas(code).count("MUFU.RCP") < 12


def test_the_samplers_atomics_are_single_instructions(machine_code):
    for code in variants(machine_code, "SampleKernel"):
        assert "ATOMS.ADD" in code and "ATOMS.CAS" not in code
