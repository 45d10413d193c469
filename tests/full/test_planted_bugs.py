"""Each of these mistakes in the CUDA code makes the SIMT suite fail, and the server refuse it."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import ropewalk

from tests.e2e.support.model_files import BIN, fail
from tests.e2e.support.serving import Server, environment
from tests.e2e.support.tiny_model import write_tiny_model

CUDA = Path(__file__).parents[2] / "kernels" / "cuda"
MATMUL, ATTENTION = "*/MatMul.*/Q4_K", "*/Attention.*/4Over1By64F16"

# The file that is built for a bug in a header.
USERS = {
    "matmul_kernels.h": "matmul_quantized.cu",
    "tiled_weights.h": "matmul_quantized.cu",
    "attention_stages.h": "attention.cu",
}

# A file, a piece of it, what takes its place, and the tests to run.
BUGS = {
    "dropped barrier before the segments' sums are read": (
        "model/matmul_kernels.h",
        "sums[i / 4][i % 4];\n  __syncthreads();",
        "sums[i / 4][i % 4];",
        MATMUL,
    ),
    "missing copy wait": (
        "model/matmul_kernels.h",
        "WaitForCopies();",
        "if (chunk == last) WaitForCopies();",
        MATMUL,
    ),
    "copy into the stage in use": (
        "model/matmul_kernels.h",
        "stages[(chunk + 1) % 2]",
        "stages[chunk % 2]",
        MATMUL,
    ),
    "wrong fragment index": (
        "model/tiled_weights.h",
        "scales[g][i / 2]",
        "scales[g][i % 2]",
        MATMUL,
    ),
    "sum order that depends on the batch": (
        "model/matmul_kernels.h",
        "end = Min(chunk + SegmentChunks(chunks), chunks)",
        "end = last + 1",
        MATMUL,
    ),
    "misaligned load": (
        "model/matmul_kernels.h",
        "reinterpret_cast<const Words4*>(from) + i",
        "reinterpret_cast<const Words4*>(reinterpret_cast<const char*>(from) + 4) + i",
        MATMUL,
    ),
    "row padding read as data": (
        "model/matmul_floats.cu",
        "if (column + i < p.columns) sums",
        "sums",
        "*/MatMul.*/F16",
    ),
    "out-of-range page": (
        "model/attention_stages.h",
        "segment.start + page * kPageTokens",
        "segment.start + (page + 1) * kPageTokens",
        ATTENTION,
    ),
    "stale values multiplied by zero": (
        "model/attention.cu",
        "Mask</*kKeys=*/false>(seen_, page, values);",
        "",
        ATTENTION,
    ),
    "stage read before it has arrived": (
        "model/attention_stages.h",
        "    WaitForEarlierGroups();",
        "",
        ATTENTION,
    ),
    "weights that are not rounded to integers": (
        "model/attention.cu",
        "NearestCode(pair[0], scale.inverse)",
        "pair[0] * scale.inverse",
        ATTENTION,
    ),
    "square that is fused into its sum": (
        "model/norm.cu",
        "squares += (x[i] - mean) * (x[i] - mean)",
        "squares = fmaf(x[i] - mean, x[i] - mean, squares)",
        "*ASoundDevice*",
    ),
    "causal mask off by one": (
        "model/attention.cu",
        "slot < end ? score",
        "slot <= end ? score",
        ATTENTION,
    ),
    "dropped barrier between rotation and store": (
        "model/rope.cu",
        "return;\n  __syncthreads();",
        "return;",
        ATTENTION,
    ),
    "divergent barrier": (
        "model/rope.cu",
        "if (!is_key) return;",
        "if (!is_key || Thread() >= p.rope.angles.width / 2) return;",
        ATTENTION,
    ),
    "too little shared memory": (
        "model/norm.cu",
        "sizeof(LongSumSlots)",
        "sizeof(float)",
        "Normalize.*",
    ),
    "dropped barrier after clearing the histogram": (
        "model/sample.cu",
        "scratch.bins[bin] = {};\n      __syncthreads();",
        "scratch.bins[bin] = {};",
        "Sample.*",
    ),
    "wrong leading dimension": (
        "tensor/product.cc",
        "size(a.leading)",
        "size(p.k)",
        "TensorKernels.Match*",
    ),
    "results read before the wait": (
        "queue.cc",
        "cudaEventSynchronize(flight.finished)",
        "cudaSuccess",
        "Sample.Ties*",
    ),
    "two steps in flight share a pinned buffer": (
        "queue.cc",
        "submitted_ % kFlights * staging.size",
        "0 * staging.size",
        "SimulatedStep.TheNextDecodeStep*",
    ),
    "stale graph replayed": (
        "graphs.cc",
        "launches[i] == launches_[i]",
        # A longer stale list would reach freed memory, which ends the simulator with no message.
        "launches[i] == launches_[i] || launches.size() == 2",
        "KernelCheck.ASoundDevice*",
    ),
    "rewritten graph that forgets what it holds": (
        "graphs.cc",
        "launches_[i] = launches[i];",
        "if (launches.size() != 2) launches_[i] = launches[i];",
        "KernelCheck.ASoundDevice*",
    ),
    "graph nodes that wait for nothing": (
        "graphs.cc",
        "launch.Append(graph->outline_, last)",
        "launch.Append(graph->outline_, last = nullptr)",
        "*Batched*/qwen2",
    ),
    "gate joined before all of it is made": (
        "model/matmul_kernels.h",
        "2 * DivideUp(rows, block_rows)",
        "DivideUp(rows, block_rows)",
        "KernelCheck.ASoundDevice*",
    ),
    "lost carry between a mass's words": (
        "model/sample.cu",
        "(more >> 32) + carry",
        "(more >> 32)",
        "Sample.*",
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
    """Links copies of simt_test and the plug-in in which `text` stands in for the file."""
    edited = folder / source.relative_to(CUDA.parents[1])
    edited.parent.mkdir(parents=True)
    edited.write_text(text)
    source = source.with_name(USERS.get(source.name, source.name))
    entries = json.loads((BIN.parent / "compile_commands.json").read_text())
    (entry,) = [
        e for e in entries if e["file"] == str(source) and "ropewalk_simt.dir" in e["command"]
    ]
    compile_ = shlex.split(entry["command"])
    replace_argument(compile_, "-c", edited if edited.name == source.name else source)
    replace_argument(compile_, "-o", folder / "bug.o")
    run([*compile_, "-w", "-iquote", folder])

    for program in "simt_test", "libsimt_plugin.so":
        listing = subprocess.check_output(
            ["ninja", "-t", "commands", "-s", f"bin/{program}"], cwd=BIN.parent, text=True
        )
        link = shlex.split(listing.split("&&")[1])
        replace_argument(link, "-o", folder / program)
        # An object comes before the archives, so its symbols win.
        run([link[0], folder / "bug.o", *link[1:]])
    return folder / "simt_test"


def serving(folder):
    """The arguments and the environment that serve a model of float and quantized weights."""
    model = write_tiny_model(folder / "tiny.gguf")
    env = {"ROPEWALK_CUDA_PLUGIN": folder / "libsimt_plugin.so"}
    return (model, "--quantize", "q8_0", "--device", "cuda"), env


def multiply(arguments, env):
    ones = np.ones((2, 2), np.float32)
    with Server(*arguments, env=env) as server:
        return (server.client.tensor(ones) @ ones).numpy().tolist()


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

    arguments, env = serving(tmp_path)
    if file == "tensor/product.cc":
        # No model uses cuBLAS, which is checked when it is loaded.
        with pytest.raises(
            ropewalk.FailedPreconditionError, match="failed its check in the kernel"
        ):
            multiply(arguments, env)
    else:
        error = fail("serve", *arguments, env=environment(env))
        print(re.search(r"failed its check in the kernel .*", error)[0])


def test_the_same_build_passes_with_no_bug(tmp_path):
    program = build_with(CUDA / "model/norm.cu", (CUDA / "model/norm.cu").read_text(), tmp_path)
    assert passes(program, ":".join({tests for _, _, _, tests in BUGS.values()}))
    assert multiply(*serving(tmp_path)) == [[2, 2], [2, 2]]
