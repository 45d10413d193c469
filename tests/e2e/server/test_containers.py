"""The server as a container's first process, and with more threads than cores."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.e2e.support.serving import PATIENCE, connect

AS_PID_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]


def terminate_pid_1(server):
    launcher = server.process.pid
    child = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()[0]
    assert "\t1\n" in Path(f"/proc/{child}/status").read_text().split("NSpid:")[1].split("NS")[0]
    os.kill(int(child), signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0, server.log


@pytest.fixture
def launcher():
    if subprocess.run(["env", *AS_PID_1, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine does not let us make a PID namespace")
    return AS_PID_1


def test_pid_1_exits_with_idle_connections_open(start_server, tiny_model, launcher):
    server = start_server(tiny_model, "--drain-timeout", "1h", launcher=launcher)
    server.client.generate("a", max_tokens=1)
    with connect(server.address), connect(server.http_address):
        terminate_pid_1(server)


def test_pid_1_exits_during_a_load(start_download, launcher):
    server, _ = start_download("--shutdown-delay", "1h", launcher=launcher)
    terminate_pid_1(server)


def test_threads_follow_the_cores_allowed_and_too_many_change_nothing(start_server, tiny_model):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    fitting = start_server(tiny_model, launcher=one_core, env={"ROPEWALK_THREADS": None})
    crowded = start_server(tiny_model, "--threads", 16, launcher=one_core)
    assert [server.client.server_info().threads for server in (fitting, crowded)] == [1, 16]
    request = {"token_ids": list(range(256)), "max_tokens": 50, "seed": 1, "logprobs": True}
    assert crowded.client.generate(**request).choices == fitting.client.generate(**request).choices
