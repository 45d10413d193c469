"""The server as grpcurl, Prometheus and llama.cpp see it, and the checks that take a minute."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import ropewalk

from tests.e2e.support.model_files import succeed
from tests.e2e.support.serving import ENDLESS, Server, connect, force, wait_for
from tests.e2e.support.tiny_model import BPE, SPM, write_tiny_model


def tool(name, folder=None):
    return shutil.which(name, path=folder) or pytest.skip(f"{name} is not installed")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def model(tmp_path):
    return write_tiny_model(tmp_path / "tiny.gguf")


@pytest.fixture
def server(model):
    with Server(model, "--max-sequences", 1) as running:
        yield running


def test_grpcurl_needs_only_reflection(server):
    def grpcurl(method, request):
        command = [tool("grpcurl"), "-plaintext", "-d", json.dumps(request), server.address, method]
        return json.loads(run(*command).stdout)

    assert grpcurl("grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}
    request = {"prompt": "a", "max_tokens": 3, "sampling": force(98)}
    answer = grpcurl("ropewalk.v1.GenerationService/Generate", request)
    assert answer["choices"][0]["text"] == "bbb"


def test_promtool_passes_the_metrics(server):
    server.client.generate("a", max_tokens=3)
    run(tool("promtool"), "check", "metrics", input=server.http("/metrics").text)


def test_prometheus_scrapes_the_server(server, tmp_path):
    server.client.generate("a", max_tokens=17, ignore_eos=True)
    job = {"job_name": "ropewalk", "static_configs": [{"targets": [server.http_address]}]}
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def query():
        url = f"http://{address}/api/v1/query?query=ropewalk_generated_tokens_total"
        try:
            return json.load(build_opener(ProxyHandler({})).open(url))["data"]["result"]
        except OSError:
            return None

    command = [tool("prometheus"), f"--config.file={config}", f"--web.listen-address={address}"]
    with subprocess.Popen([*command, f"--storage.tsdb.path={tmp_path / 'data'}"]) as prometheus:
        try:
            assert wait_for(query)[0]["value"][1] == "17"
        finally:
            prometheus.terminate()


def test_keepalive_pings_during_a_long_call(server):
    pings = {"grpc.keepalive_time_ms": 10_000, "grpc.http2.max_pings_without_data": 0}
    client = ropewalk.Client(server.address, channel_options=pings)
    with client, ThreadPoolExecutor(1) as pool, connect(server.http_address) as idle:
        ahead = pool.submit(server.client.generate, **ENDLESS | {"n": 128}, timeout=60)
        wait_for(lambda: server.metric("sequences_running") == 1)
        assert client.generate("a", max_tokens=1, priority=-1, **force(98)).text == "b"
        assert isinstance(ahead.exception(), ropewalk.DeadlineExceededError)
        assert idle.recv(1) == b"", "an idle HTTP connection is closed"


def test_an_idle_server_sleeps(server):
    def wakeups():
        threads = Path(f"/proc/{server.process.pid}/task").glob("*/status")
        ours = [text for text in map(Path.read_text, threads) if text.startswith("Name:\trw-")]
        return [re.search(r"\nvoluntary_ctxt_switches:\t(\d+)", text)[1] for text in ours]

    def stays_asleep():
        before = wakeups()
        time.sleep(3)
        return before and wakeups() == before

    server.client.generate("a", max_tokens=3)
    server.client.close()  # a port checks its open connections once a second
    wait_for(stays_asleep)


@pytest.mark.parametrize("vocabulary", [BPE, SPM], ids=["bpe", "spm"])
def test_perplexity_is_llama_cpps(tmp_path, vocabulary):
    peer = tool("llama-perplexity", os.environ.get("LLAMA_CPP_BIN"))
    model = write_tiny_model(tmp_path / "tiny.gguf", vocabulary, rows=len(vocabulary.tokens))
    text = Path(__file__).parents[2] / "LICENSE"
    theirs = run(peer, "-m", model, "-f", text, "-c", 128, "--chunks", 8, "-t", 1)
    expected = re.search(r"PPL = (\S+) \+/- (\S+)", theirs.stdout + theirs.stderr).groups()
    ours = json.loads(
        succeed("perplexity", model, "--file", text, "--context", 128, "--chunks", 8, "--json")
    )
    assert [ours["perplexity"], ours["standard_error"]] == pytest.approx(
        list(map(float, expected)), rel=1e-3
    )
