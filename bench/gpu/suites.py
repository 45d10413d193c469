"""What a run of the bundle does, with the most telling checks first."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN, MODEL_FOLDER = ROOT / "bin", ROOT / "models"

# Each has a process of its own, since one bad address spoils a process's later tests.
KERNEL_TESTS = {
    "matmul": "*/MatMul.*:Epilogues.*",
    "attention": "*/Attention.*",
    "experts": "*/MixExperts.*",
    "sampling": "Sample.*",
    "models": "*/CudaModel.*",
    "libraries": "TensorKernels.*",
    "large": "PastFourGibibytes.*",
}
NEEDS_CHECKOUT = "Fragments.*"  # the simulator's own tables, against a file in tests/data
GTEST_RESULT = r"\[  PASSED  \] [1-9].*(?:\n\[  SKIPPED \] \d.*)?"
SIMULATOR = {"ROPEWALK_CUDA_PLUGIN": str(BIN / "libsimt_plugin.so")}
SIMULATOR_SLOWNESS = 10


@dataclass(frozen=True)
class Suite:
    name: str
    command: Sequence[object]
    seconds: float
    # The log's last match goes into the summary. With none, nothing was checked, so it fails.
    result: str
    env: dict[str, str]
    needs: str | None = None  # a suite that runs in the background from the start
    background: bool = False


def plan(simulated: bool) -> list[Suite]:
    python = sys.executable, "-u", "-m"
    doctor = BIN / "ropewalk", "doctor", "--check"
    doctor_result = r"cuda:\d+: [1-9]\d* passed.*"
    env = {"ROPEWALK_TEST_BIN": str(BIN)}
    env |= SIMULATOR if simulated else {"TEST_REAL_GPU": "1"}

    def suite(name: str, seconds: float, result: str, *command: object) -> Suite:
        return Suite(name, command, seconds * (SIMULATOR_SLOWNESS if simulated else 1), result, env)

    def gtest(name: str, seconds: float = 45) -> Suite:
        tests = KERNEL_TESTS.get(name, "-" + ":".join([*KERNEL_TESTS.values(), NEEDS_CHECKOUT]))
        command = BIN / ("simt_test" if simulated else "gpu_test"), f"--gtest_filter={tests}"
        room = {"SIMT_MEMORY": str(6 << 30)} if simulated and name == "large" else {}
        return replace(suite(name, seconds, GTEST_RESULT, *command), env=env | room)

    def pytest(name: str, seconds: float, *arguments: str) -> Suite:
        command = *python, "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", *arguments
        return suite(name, seconds, r"(\d+ failed, )?\d+ passed.*", *command)

    def sanitized(tool: str) -> Suite:
        flags = "--tool", tool, "--error-exitcode", 1, "--kernel-name", "kns=ropewalk"
        return suite(tool, 60, r"(ERROR|RACECHECK) SUMMARY.*", "compute-sanitizer", *flags, *doctor)

    def benchmark(kind: str, size: str, *serve_flags: object) -> list[Suite]:
        model = f"{'small' if simulated else size}-{kind}"
        path, maker = MODEL_FOLDER / f"{model}.gguf", f"make-{kind}"
        timer = (
            [BIN / "simt_bench", "time", "--small"] if simulated else [BIN / "gpu_bench", "time"]
        )
        make = *python, "gpu.make_model", model, MODEL_FOLDER
        serve = *python, "gpu.serve", BIN / "ropewalk", path, *serve_flags
        return [
            replace(suite(maker, 180, r"\S+ has .*", *make), background=True),
            replace(
                suite(f"kernels-{kind}", 60, r'(?=\{"step":"top-k")', *timer, path), needs=maker
            ),
            replace(suite(f"serve-{kind}", 130, r'(?=\{"workload")', *serve), needs=maker),
        ]

    return [
        suite("doctor", 45, doctor_result, *doctor),
        pytest("server", 60, "tests/e2e/kernels/test_on_gpu.py"),
        *map(gtest, ["matmul", "attention", "experts", "sampling", "models", "other"]),
        *benchmark("q4_k_m", "8b"),
        sanitized("memcheck"),
        gtest("libraries"),
        pytest("tensor-ops", 75, "tests/e2e/tensor/ops", "tests/e2e/tensor/routines", "-k", "cuda"),
        gtest("large"),
        sanitized("racecheck"),
        sanitized("synccheck"),
        # A long prompt without tensor cores would take most of the time that is left.
        *benchmark("bf16", "8b", "--rounds", 1, "--no-long"),
        *benchmark("experts", "30b", "--rounds", 1),
    ]
