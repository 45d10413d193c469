"""Each of these mistakes in the CUDA backend makes the SIMT suite fail."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.model_files import BIN

CUDA = Path(__file__).parents[2] / "kernels" / "cuda"
MATMUL, ATTENTION = "*/MatMul.*/Q4_K", "*/Attention.*/4Over1By64F16"

# A file, a piece of it, what takes its place, and the tests to run.
BUGS = {
    "dropped barrier before the segments' sums are read": (
        "matmul_quantized.cu",
        "sums[i / 4][i % 4];\n  __syncthreads();",
        "sums[i / 4][i % 4];",
        MATMUL,
    ),
    "missing copy wait": (
        "matmul_quantized.cu",
        "WaitForCopies();",
        "if (chunk + 1 == p.chunks) WaitForCopies();",
        MATMUL,
    ),
    "copy into the stage in use": (
        "matmul_quantized.cu",
        "stages[(chunk + 1) % 2]",
        "stages[chunk % 2]",
        MATMUL,
    ),
    "wrong fragment index": (
        "matmul_quantized.cu",
        "scales_[g][i / 2]",
        "scales_[g][i % 2]",
        MATMUL,
    ),
    "sum order that depends on the batch": (
        "matmul_quantized.cu",
        "Min(chunk + p.segment_chunks(), p.chunks)",
        "p.chunks",
        MATMUL,
    ),
    "misaligned load": ("quantize.cu", "p.x[token] + column)", "p.x[token] + column + 2)", MATMUL),
    "row padding read as data": (
        "matmul_floats.cu",
        "column + i < p.x.width ? x.values[i] : 0.0F",
        "x.values[i]",
        "*/MatMul.*/F16",
    ),
    "out-of-range page": (
        "attention.cu",
        "work.run, first, blockIdx.y",
        "work.run, first + kPageTokens, blockIdx.y",
        ATTENTION,
    ),
    "stale values multiplied by zero": ("attention.cu", "end - first_slot", "8", ATTENTION),
    "causal mask off by one": ("attention.cu", "i < seen.end ?", "i <= seen.end ?", ATTENTION),
    "dropped barrier between rotation and store": (
        "rope.cu",
        "return;\n  __syncthreads();",
        "return;",
        ATTENTION,
    ),
    "divergent barrier": (
        "rope.cu",
        "if (!is_key) return;",
        "if (!is_key || Thread() >= p.rope.angles.width / 2) return;",
        ATTENTION,
    ),
    "too little shared memory": ("norm.cu", "sizeof(Slots)", "sizeof(float)", "Normalize.*"),
    "dropped barrier after clearing the histogram": (
        "sample.cu",
        "scratch.bins[bin] = 0;\n      __syncthreads();",
        "scratch.bins[bin] = 0;",
        "Sample.*",
    ),
    "wrong leading dimension": ("blas.cc", "size(a.leading)", "size(p.k)", "DenseProduct.*"),
    "results read before the wait": (
        "queue.cc",
        "cudaEventSynchronize(finished_)",
        "cudaSuccess",
        "Sample.Ties*",
    ),
    "stale graph replayed": (
        "queue.cc",
        "std::ranges::find(graphs_, launches_, &Graph::launches)",
        "graphs_.begin()",
        "*Batched*/qwen2",
    ),
    "host pointer given to a kernel": (
        "cuda_backend.cc",
        "queue_->Stage(ids)",
        "ids.data()",
        "*Embedding*/Q4_K",
    ),
}


def run(command):
    subprocess.run(command, cwd=BIN.parent, check=True)


def replace_argument(command, flag, value):
    command[command.index(flag) + 1] = value


def build_with(source, text, folder):
    """Links a copy of simt_test in which `text` stands in for the file."""
    (folder / source.name).write_text(text)
    entries = json.loads((BIN.parent / "compile_commands.json").read_text())
    (entry,) = [
        e for e in entries if e["file"] == str(source) and "ropewalk_simt.dir" in e["command"]
    ]
    compile_ = shlex.split(entry["command"])
    replace_argument(compile_, "-c", folder / source.name)
    replace_argument(compile_, "-o", folder / "bug.o")
    run([*compile_, "-w"])

    listing = subprocess.check_output(
        ["ninja", "-t", "commands", "-s", "bin/simt_test"], cwd=BIN.parent, text=True
    )
    link = shlex.split(listing.split("&&")[1])
    replace_argument(link, "-o", folder / "simt_test")
    # An object comes before the archives, so its symbols win.
    run([link[0], folder / "bug.o", *link[1:]])
    return folder / "simt_test"


def passes(program, tests):
    done = subprocess.run(
        [program, f"--gtest_filter={tests}", "--gtest_fail_fast"], capture_output=True, timeout=600
    )
    assert b"Running 0 tests" not in done.stdout
    return done.returncode == 0


@pytest.mark.skipif(not shutil.which("ninja"), reason="ninja is not installed")
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, tmp_path):
    file, right, wrong, tests = BUGS[bug]
    text = (CUDA / file).read_text()
    assert text.count(right) == 1
    assert not passes(build_with(CUDA / file, text.replace(right, wrong), tmp_path), tests)


def test_the_same_build_passes_with_no_bug(tmp_path):
    program = build_with(CUDA / "norm.cu", (CUDA / "norm.cu").read_text(), tmp_path)
    assert passes(program, ":".join({tests for _, _, _, tests in BUGS.values()}))
