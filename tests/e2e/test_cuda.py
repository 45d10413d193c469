"""The real binary with the CUDA plug-in: the real one, and one on the SIMT executor."""

import re
import subprocess

import pytest
import ropewalk

from tests.e2e.model_files import BIN, fail, succeed
from tests.e2e.serving import PATIENCE, Server, environment

PLUGIN = BIN.parent / "lib" / "ropewalk" / "libropewalk_cuda.so"
SIMULATED = {"ROPEWALK_CUDA_PLUGIN": BIN / "libsimt_plugin.so", "ROPEWALK_DEVICE": "auto"}
# Hides any GPU from the real plug-in.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "ROPEWALK_DEVICE": "auto"}
REQUEST = {"prompt": "the", "max_tokens": 6, "temperature": 0, "logprobs": True, "ignore_eos": True}

needs_nvcc = pytest.mark.skipif(not PLUGIN.exists(), reason="this build does not use nvcc")


def test_auto_takes_a_gpu_and_it_agrees_with_the_cpu(start_server, tiny_model, client):
    server = start_server(tiny_model, env=SIMULATED)
    info = server.client.server_info()
    assert (info.device, info.gpu_name) == ("cuda:0", "SIMT executor")
    answer, expected = server.client.generate(**REQUEST), client.generate(**REQUEST)
    assert answer.token_ids == expected.token_ids
    assert answer.fingerprint != expected.fingerprint
    assert (
        64 << 20 < server.metric("device_memory_used_bytes") < server.metric("device_memory_bytes")
    )
    assert server.metric("step_duration_seconds_count") == 6


def test_a_device_fault_fails_the_call_and_ends_the_process(tiny_model):
    server = Server(tiny_model, env=SIMULATED | {"SIMT_FAULT_AFTER": 70})
    try:
        with pytest.raises(ropewalk.UnavailableError, match="cuda:0 failed.*injected fault"):
            server.client.generate(**REQUEST)
        assert server.process.wait(PATIENCE) == 1
        assert "injected fault" in server.log
    finally:
        server.client.close()
        server.process.kill()


@pytest.mark.parametrize(
    ("device", "changes", "message"),
    [
        ("cuda", SIMULATED | {"SIMT_MEMORY": 50 << 20}, "does not fit in 46.0 MiB"),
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


@needs_nvcc
def test_gpu_check_is_small_and_needs_only_the_c_library():
    headers = subprocess.check_output(["readelf", "--dynamic", BIN / "gpu_check"], text=True)
    needed = {name.split(".")[0] for name in re.findall(r"NEEDED.*\[(lib.*)\]", headers)}
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "libpthread", "librt"}
    assert (BIN / "gpu_check").stat().st_size < 50e6
