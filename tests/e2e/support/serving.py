"""Runs `ropewalk serve` on free ports."""

import http.client
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import ropewalk
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.support.model_files import BIN

PATIENCE = 120  # seconds; only a failing test waits this long

# Set through the environment, so that a test's own flags win.
DEFAULTS = {
    "ROPEWALK_DEVICE": "cpu",
    "ROPEWALK_DRAIN_TIMEOUT": "5",
    "ROPEWALK_GRPC_PORT": "0",
    "ROPEWALK_HTTP_PORT": "0",
    "ROPEWALK_THREADS": "1",
    "ROPEWALK_KV_CACHE_SIZE": "64MiB",
    "ROPEWALK_QUANTIZE_CACHE": "none",
    "ROPEWALK_REQUEST_MEMORY": "1GiB",
}

SIMULATOR = {"ROPEWALK_CUDA_PLUGIN": BIN / "libsimt_plugin.so"}
# For the tests that can run on either: TEST_REAL_GPU=1 takes the machine's own.
REAL_GPU = bool(os.environ.get("TEST_REAL_GPU"))
ANY_GPU = {} if REAL_GPU else SIMULATOR

# A request that would run for many minutes on the tiny model.
ENDLESS = {"prompt": "a", "n": 32, "ignore_eos": True}


def force(token_id):
    """Options under which only this token is sampled."""
    return {"logit_bias": {token_id: 100}, "temperature": 0}


def wait_for(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), PATIENCE)


def environment(changes=None):
    """Ours, without settings or proxies that would reach the server. None removes a variable."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ROPEWALK_", "HF_", "HUGGING"))
        and not name.lower().endswith("_proxy")
    }
    merged = inherited | {"HF_HUB_OFFLINE": "1"} | DEFAULTS | (changes or {})
    return {name: str(value) for name, value in merged.items() if value is not None}


def refusal(*args, env=None):
    """The log of a server that does not start."""
    command = [BIN / "ropewalk", "serve", *map(str, args)]
    with subprocess.Popen(command, env=environment(env), stderr=subprocess.PIPE, text=True) as run:
        log = ""
        for line in run.stderr:
            log += line
            if line.endswith(" ready\n"):
                run.kill()
    assert run.returncode == 1, log
    return log


class Server:
    """A running server: `address` is its gRPC port and `client` is connected to it.

    `client_options` go to `ropewalk.Client`. `client` does not retry unless they say so.
    """

    def __init__(self, *args, env=None, ready=True, launcher=(), client_options=None):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        self._killed = False
        self.client = None
        command = [*launcher, BIN / "ropewalk", "serve", *map(str, args)]
        self.process = subprocess.Popen(command, env=environment(env), stderr=self._log)
        try:
            self.address = self.wait_for_log(r'listening for gRPC on ([^\s"]+)\S*\n')[1]
            self.http_address = self.wait_for_log(r'listening for HTTP on ([^\s"]+)\S*\n')[1]
            probes = re.search(r'listening for probes on ([^\s"]+)', self.log)
            self.status_address = probes[1] if probes else self.http_address
            options = {"timeout": PATIENCE, "api_key": "", "max_retries": 0}
            self.client = ropewalk.Client(self.address, **options | (client_options or {}))
            if ready:
                self.wait_for_log(r' ready\n|"message":"ready"')
                self._peak_when_ready = self.peak_memory()
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise

    @property
    def log(self):
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def wait_for_log(self, pattern):
        def search():
            exited = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not exited, f"the server exited:\n{self.log}"
            return match

        return wait_for(search)

    def http(self, path, method="GET", *, address=None, tls=None, **options):
        """Returns the response, with its body in `text`. `tls` is an ssl.SSLContext."""
        address = address or self.http_address
        if tls:
            connection = http.client.HTTPSConnection(address, timeout=PATIENCE, context=tls)
        else:
            connection = http.client.HTTPConnection(address, timeout=PATIENCE)
        try:
            connection.request(method, path, **options)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def metric(self, name, **labels):
        """The sum of the samples of ropewalk_NAME that have these labels."""
        text = self.http("/metrics", address=self.status_address).text
        values = [
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"ropewalk_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"no sample of {name} has {labels}"
        return sum(values)

    def peak_memory(self):
        """The most that it has had resident, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def check_growth(self, most):
        """That it has never had `most` bytes more than when it was ready. Call it last."""
        if b"__asan_init" in (BIN / "ropewalk").read_bytes():
            pytest.skip("AddressSanitizer keeps freed memory, so the rest of the test was all")
        assert self.peak_memory() - self._peak_when_ready < most

    def wait_until_idle(self):
        gauges = ["sequences_running", "sequences_waiting", "kv_cache_usage_ratio"]
        wait_for(lambda: not any(map(self.metric, gauges)))

    def stop(self, how=signal.SIGTERM):
        """Fails unless the server lived until now and exits cleanly."""
        self.process.send_signal(how)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        """As a crash would. The server's exit is then not checked."""
        self.process.kill()
        self.process.wait()
        self._killed = True

    def close(self):
        self.client.close()
        try:
            if not self._killed:
                self.stop()
        finally:
            self.process.kill()
            self._log.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
