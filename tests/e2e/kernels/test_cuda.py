"""The real binary with the CUDA plug-in: the real one, and one on the SIMT executor."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import ropewalk

from tests.e2e.support.model_files import BIN, WEIGHT_TYPES, fail, start, succeed
from tests.e2e.support.serving import PATIENCE, SIMULATOR, Server, environment
from tests.e2e.support.tiny_bert import write_tiny_bert

PLUGIN = BIN.parent / "lib" / "ropewalk" / "libropewalk_cuda.so"
SIMULATED = SIMULATOR | {"ROPEWALK_DEVICE": "auto"}
SPOILED = SIMULATED | {"SIMT_SPOILED": 1}
# Hides any GPU from the real plug-in.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "ROPEWALK_DEVICE": "auto"}
REQUEST = {"prompt": "the", "max_tokens": 6, "temperature": 0, "logprobs": True, "ignore_eos": True}

needs_nvcc = pytest.mark.skipif(not PLUGIN.exists(), reason="this build does not use nvcc")


@pytest.mark.parametrize("kind", ["decoder", "encoder"])
def test_a_device_fault_fails_the_call_and_ends_the_process(tiny_model, tmp_path, kind):
    model = tiny_model if kind == "decoder" else write_tiny_bert(tmp_path)
    server = Server(model, env=SIMULATED | {"SIMT_FAULT_FILE": tmp_path / "fault"})
    try:
        (tmp_path / "fault").touch()
        with pytest.raises(ropewalk.UnavailableError, match="cuda:0 failed.*injected fault"):
            server.client.generate(**REQUEST) if kind == "decoder" else server.client.embed("a")
        assert server.process.wait(PATIENCE) == 1
        assert "injected fault" in server.log
    finally:
        server.client.close()
        server.process.kill()


@pytest.mark.parametrize("kind", ["decoder", "encoder"])
def test_a_card_with_wrong_sums_is_refused_by_kernel(tiny_model, tmp_path, kind):
    model = tiny_model if kind == "decoder" else write_tiny_bert(tmp_path)
    error = fail("serve", model, "--quantize", "q8_0", "--device", "cuda", env=environment(SPOILED))
    assert re.search(r'cuda:0 .* failed its check in the kernel "matmul Q8_0.* on the CPU', error)


def test_auto_leaves_a_card_with_wrong_sums_for_the_cpu(start_server, tiny_model):
    server = start_server(tiny_model, "--quantize", "q8_0", env=SPOILED)
    assert re.search(r'error.*using the CPU: .* kernel "matmul Q8_0', server.log)
    expected = start_server(tiny_model, "--quantize", "q8_0").client.generate(**REQUEST)
    answer = server.client.generate(**REQUEST)
    assert (answer.choices, answer.fingerprint) == (expected.choices, expected.fingerprint)


def test_a_card_that_faults_at_once_is_left_by_models_and_tensors(start_server, tiny_model):
    broken = SIMULATED | {"SIMT_FAULT_FILE": __file__}
    server = start_server(tiny_model, env=broken)
    assert server.client.server_info().device == "cpu"
    assert server.client.tensor([1.0]).device == "cpu:0"
    assert "injected fault" in server.log
    assert "failed its check" in fail("serve", "none", "--device", "cuda", env=environment(broken))


def test_a_tensor_op_whose_kernel_is_wrong_is_refused_and_others_go_on(start_server):
    client = start_server("none", env=SPOILED).client
    ones = np.ones((1, 4, 4), np.int8)
    for _ in range(2):
        with pytest.raises(ropewalk.FailedPreconditionError, match=r'kernel "matmul\(s8'):
            client.apply("matmul", ones, ones)
    total = client.apply("sum", ones)
    assert (total.device, total.numpy()) == ("cuda:0", 16)


def test_a_model_on_the_cpu_does_not_limit_one_on_the_gpu(start_server, tiny_model, tmp_path):
    # A pool on the CPU is only reserved, so this one takes all of the machine's share at no cost.
    first = start_server(tiny_model)
    pool = int(first.metric("memory_budget_bytes") - first.metric("model_memory_bytes")) + (
        32 << 20
    )
    models = [
        {"model": tiny_model, "model-name": "host", "device": "cpu", "kv-cache-size": pool},
        {"model": tiny_model, "model-name": "card", "device": "auto"},
    ]
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"models": models}, default=str))
    server = start_server("--config", config, env=SIMULATED)
    assert server.client.generate(**REQUEST, model="card").token_ids
    assert re.search(r"loaded card .*\n.* running on cuda:0", server.log)


@pytest.mark.parametrize(
    ("device", "changes", "message"),
    [
        ("cuda", SIMULATED | {"SIMT_MEMORY": 160 << 20}, "does not fit in 156.0 MiB"),
        ("auto", SIMULATED | {"SIMT_MEMORY": 50 << 20}, "has 0 beyond its reserve"),
        ("cuda:1", SIMULATED, "there is no cuda:1"),
        ("cuda", {"ROPEWALK_CUDA_PLUGIN": "/nonexistent.so"}, "no CUDA plug-in at /nonexistent.so"),
        ("cuda", {"ROPEWALK_CUDA_PLUGIN": __file__}, "does not load"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_a_clear_refusal(tiny_model, device, changes, message):
    assert message in fail("serve", tiny_model, "--device", device, env=environment(changes))


@needs_nvcc
def test_the_real_plugin_without_a_gpu_leaves_the_cpu_serving(start_server, tiny_model):
    server = start_server(tiny_model, env=NO_GPU)
    assert server.client.server_info().device == "cpu"
    assert re.search(r"using the CPU: .*NVIDIA driver", server.log)
    assert "NVIDIA driver" in fail("serve", tiny_model, "--device", "cuda", env=environment(NO_GPU))


def test_doctor_says_what_it_found():
    found = succeed("doctor", env=environment(SIMULATED))
    assert re.search(r"cuda:0 +SIMT executor, compute capability 8.0", found)
    assert re.search(r"Would run on +cuda:0", found)
    found = succeed("doctor", env=environment(NO_GPU))
    assert re.search(r"No GPU +.*(NVIDIA driver|no CUDA plug-in)", found)
    assert re.search(r"Would run on +cpu", found)


def test_doctor_checks_every_kernel_and_names_those_that_fail():
    doctor = start("doctor", "--check", env=environment(SPOILED))
    report, error = doctor.communicate(timeout=600)
    assert doctor.returncode == 1
    assert 'first in the kernel "matmul F16 rounded' in error
    assert re.search(r"driver for CUDA \d+\.\d", report)
    outcomes = {
        name: outcome for outcome, name in re.findall(r"^(ok|FAILED) +(.+?)  ", report, re.M)
    }
    for kind in WEIGHT_TYPES:
        expected = "ok" if kind in ("F32", "F16", "BF16") else "FAILED"
        assert outcomes[f"matmul {kind}, batch of 1"] == expected
    assert outcomes["eigh(c128[6, 6])"] == "ok"
    assert outcomes["matmul BF16 rounded, batch of 1"] == "FAILED"
    # Only tensor cores are spoiled.
    for name, outcome in outcomes.items():
        assert outcome == "ok" or re.match(
            r"matmul|experts|quantized_matmul|attention (F16|Q8_0)", name
        )
    assert "there is no GPU to check" in fail("doctor", "--check", env=environment(NO_GPU))


@pytest.mark.parametrize(("nvcc", "newest"), [("12.0.76", "90"), ("12.8.61", "120")])
def test_a_release_is_built_for_the_gpus_that_nvcc_knows(tmp_path, nvcc, newest):
    rules = Path(__file__).parents[3] / "cmake" / "AllGpus.cmake"
    script = tmp_path / "show.cmake"
    script.write_text(f'include("{rules}")\nmessage(STATUS "${{CMAKE_CUDA_ARCHITECTURES}}")')
    command = ["cmake", f"-DCMAKE_CUDA_COMPILER_VERSION={nvcc}", "-P", script]
    assert subprocess.check_output(command, text=True).strip().endswith(f"-real;{newest}")
