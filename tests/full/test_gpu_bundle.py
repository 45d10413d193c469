"""The GPU bundle on the simulator: in a root that has only Python, and beside transformers."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.deploy.images import buildah, container, mounted, slim_base
from tests.deploy.tools import ROOT, run
from tests.e2e.support.model_files import BIN

# As docs/cuda.md lists them, but for the optional PyTorch and transformers.
PYTHON_PACKAGES = (
    "grpcio ml_dtypes numpy prometheus_client protobuf pytest PyYAML safetensors scipy tokenizers"
    " tqdm"
)
SANITIZERS = {"memcheck", "racecheck", "synccheck"}
TWO_BLOCKS = "__launch_bounds__(kLongSumLanes)", "__launch_bounds__(kLongSumLanes, 2)"
PLANTED = """#!/bin/sh
case "$1" in
  *=*/MatMul*) echo about to crash; kill -SEGV $$ ;;
  *=*/Attention*) echo about to hang; sleep 7777 & wait ;;
esac
exec "$0.real" "$@"
"""


@pytest.fixture(scope="module")
def archive():
    if not (BIN / "gpu_test").exists():
        pytest.skip("this build does not use nvcc")
    run(sys.executable, ROOT / "bench/gpu/pack.py", BIN.parent)
    return BIN.parent / "gpu-bundle.tar.xz"


@pytest.fixture(scope="module")
def bare_root(tmp_path_factory):
    with container(slim_base(tmp_path_factory.mktemp("base"))) as name, ExitStack() as mounts:
        # LAPACK is for the simulator's cuSOLVER.
        install = "apt-get update && apt-get install -y --no-install-recommends python3 liblapack3"
        buildah("run", name, "sh", "-c", install)
        assert not re.search("grpc|absl|protobuf", buildah("run", name, "dpkg", "--list"))
        root = Path(buildah("mount", name))
        run(
            *(sys.executable, "-m", "pip", "install", "--python-version=3.11"),
            *("--only-binary=:all:", "--constraint", ROOT / "tests/requirements.txt"),
            *("--target", root / "usr/lib/python3/dist-packages", *PYTHON_PACKAGES.split()),
        )
        for system in "dev", "proc", "sys":
            mounts.enter_context(mounted(f"/{system}", root / system, "bind,ro"))
        yield root


def unpack(archive, folder):
    shutil.rmtree(folder / "gpu-bundle", ignore_errors=True)
    run(sys.executable, "-m", "tarfile", "-e", archive, folder)
    return folder / "gpu-bundle"


def run_in(root, *flags):
    """The exit status, each suite's outcome and detail, and the folder of results."""
    command = "chroot", root, "/gpu-bundle/run.sh", "/out", *flags
    done = subprocess.run(command, env={"PATH": "/usr/sbin:/usr/bin:/bin"}, timeout=3600)
    rows = re.findall(
        r"^\| (\S+) \| ([\w ]+) \| \d+ \| (.*) \|$",
        (root / "out/summary.md").read_text().partition("##")[0],
        re.M,
    )
    return done.returncode, {name: tuple(rest) for name, *rest in rows}, root / "out"


def test_every_suite_and_benchmark_runs_in_a_bare_root(archive, bare_root):
    assert archive.stat().st_size < 50 << 20
    unpack(archive, bare_root)
    status, outcomes, out = run_in(bare_root, "--simulated")
    logs = re.split(r"(?m)^(?====== )", (out / "log.txt").read_text())
    assert status == 0, "".join(log for log in logs if re.match(r"===== \S+: [A-Z]", log))
    assert {name for name, (outcome, _) in outcomes.items() if outcome != "passed"} == SANITIZERS

    figures = json.loads((out / "figures.json").read_text())
    for kind, product in ("q4_k_m", "matmul Q4_K"), ("bf16", "matmul BF16"), ("experts", "experts"):
        timed = [row for row in figures[f"kernels-{kind}"] if "step" in row]
        assert all(row["seconds"] > 0 for row in timed)
        assert any(row["kernel"].startswith(product) and row["bytes"] > 0 for row in timed)
        served = {row["workload"]: row for row in figures[f"serve-{kind}"] if "workload" in row}
        assert served["64 streams"]["rate"] > 0 and served["1 stream"]["graph_hits"] > 0
    assert "On SIMT executor." in (out / "summary.md").read_text()


def test_a_crash_and_a_hang_are_reported_and_stop_nothing_else(archive, bare_root):
    program = unpack(archive, bare_root) / "bin/simt_test"
    program.rename(program.with_suffix(".real"))
    program.write_text(PLANTED)
    program.chmod(0o755)
    later = ["sampling", "libraries"]
    flags = "--simulated", "--limit", "60", "--only", "matmul", "attention", *later
    status, outcomes, _ = run_in(bare_root, *flags)
    assert status == 1
    assert outcomes.pop("matmul") == ("CRASHED", "Segmentation fault, after: about to crash")
    assert outcomes.pop("attention") == ("TIMED OUT", "after: about to hang")
    assert {name: outcome for name, (outcome, _) in outcomes.items()} == dict.fromkeys(
        later, "passed"
    )
    assert "sleep 7777" not in run("ps", "-eo", "args")


def test_with_no_gpu_the_real_programs_start_and_nothing_passes(archive, bare_root):
    unpack(archive, bare_root)
    status, outcomes, _ = run_in(bare_root, "--only", "doctor", "matmul")
    assert status == 1
    assert outcomes["doctor"][0] == "FAILED" and "driver" in outcomes["doctor"][1]
    assert outcomes["matmul"][0] == "skipped" and "driver" in outcomes["matmul"][1]


@pytest.fixture
def on_host(archive, tmp_path):
    """The unpacked bundle, and a way to run its scripts with this Python."""
    bundle = unpack(archive, tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def script(name, *flags):
        command = [bundle / name, tmp_path / "out", *flags]
        return subprocess.run(command, env=os.environ | {"PATH": path}, cwd=tmp_path, timeout=1800)

    return bundle, script


def variant(bundle, name, right, wrong):
    text = (bundle / "kernels/cuda/model/norm.cu").read_text()
    assert text.count(right) == 1
    (bundle.parent / name).mkdir()
    (bundle.parent / name / "norm.cu").write_text(text.replace(right, wrong))
    return name


def test_the_server_is_timed_beside_transformers(on_host, tmp_path):
    _, script = on_host
    assert script("run.sh", "--simulated", "--only", "serve-q4_k_m").returncode == 0
    summary = (tmp_path / "out/summary.md").read_text()
    assert "| Tokens a second | Ropewalk | transformers " in summary
    assert len(re.findall(r"(\| [\d,.]+ ){3}\| \d+% \|", summary)) == 6


def test_variants_are_checked_and_timed_together(on_host, tmp_path):
    bundle, script = on_host
    variants = [
        variant(bundle, "same", "namespace {", "namespace {  // no change"),
        variant(bundle, "bounded", *TWO_BLOCKS),
        # Fewer threads only add in another order.
        variant(bundle, "wrong", "kWarp), kLongSumLanes)", "kWarp), kLongSumLanes / 2)"),
        variant(bundle, "broken", "sizeof(LongSumSlots)", "sizeof(Lots)"),
    ]
    flags = "--simulated", "--model", "small-q4_k_m", "--steps", "decode 1", "--kernels", "norm.*"
    assert script("variants.sh", *variants, *flags).returncode == 1
    report = (tmp_path / "out/variants.md").read_text()
    assert re.search(r"broken was not built: .*?Lots", report, re.S)
    assert re.search(r"wrong was built, but not timed: .*?RmsNorm", report, re.S)
    assert "| shipped | same | bounded |" in report
    assert re.search(r"\| decode 1 \| norm 1x256 \| [\d,.]+ us \| [\d.]+ \| [\d.]+ \|", report)


def test_nvcc_alone_builds_a_variant_that_starts(on_host, tmp_path, monkeypatch):
    bundle, script = on_host
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    name = variant(bundle, "bounded", *TWO_BLOCKS)
    assert script("variants.sh", name, "--model", "small-q4_k_m", "--arch", "sm_90").returncode == 1
    report = (tmp_path / "out/variants.md").read_text()
    assert re.search(r"bounded was built, but not timed: .*?(driver|device)", report, re.S)
