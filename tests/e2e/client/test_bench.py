"""`ropewalk bench` against the real server and a mock of OpenAI's API, and bench/compare.py."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bench.comparison import tables
from bench.comparison.model_file import id_list, read_model_file
from bench.comparison.results import Measurement, Results
from tests.e2e.support.client_tools import absent_address, cli
from tests.e2e.support.model_files import BIN
from tests.e2e.support.serving import PATIENCE

COMPARE = Path(__file__).parents[3] / "bench" / "compare.py"
LOAD = ["--clients", 3, "--requests", 6, "--prompt-tokens", 20, "--output-tokens", 10]


class Completions(BaseHTTPRequestHandler):
    """Streams two tokens a piece, so that counting pieces gives the wrong total."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        if body["seed"] in self.server.failing_seeds:
            self.send_response(500)
            self.end_headers()
            self.wfile.write(b"out of slots")
            return
        self.send_response(200)
        self.end_headers()
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": body["max_tokens"]}
        pieces = [{"choices": [{"text": "ab", "finish_reason": None}]}] * (body["max_tokens"] // 2)
        for event in [*map(json.dumps, [*pieces, {"choices": [], "usage": usage}]), "[DONE]"]:
            self.wfile.write(f"data: {event}\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.seen, server.failing_seeds = [], set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_bench_drives_the_real_server(server):
    *table, last = cli("bench", "--server", server.address, *LOAD).splitlines()
    report = json.loads(last)

    assert (report["completed"], report["failed"]) == (6, 0)
    assert (report["prompt_tokens"], report["output_tokens"]) == (120, 60)
    assert report["output_tokens_per_second"] == pytest.approx(60 / report["seconds"])
    (row,) = [line for line in table if line.startswith("latency")]
    assert float(row.split()[-1]) == pytest.approx(report["latency_ms"]["max"], abs=0.01)


@pytest.mark.parametrize("suffix", ["", "/v1/", "/v1/completions"])
def test_bench_spells_out_its_settings_to_an_openai_server(mock, suffix):
    flags = ["--ban-ids", "7,9-10", "--model-name", "m", "--temperature", 0.5, "--json", *LOAD]
    printed = cli("bench", "--openai", mock.url + suffix, *flags, env={"OPENAI_API_KEY": "k"})

    assert json.loads(printed)["output_tokens"] == 60
    assert {(path, key) for path, key, _ in mock.seen} == {("/v1/completions", "Bearer k")}
    assert len({tuple(body["prompt"]) for *_, body in mock.seen}) == 7  # with the warm-up
    expected = {
        "model": "m",
        "stream_options": {"include_usage": True},
        "ignore_eos": True,
        "temperature": 0.5,
        "top_k": 0,
        "top_p": 1,
        "min_p": 0,
        "logit_bias": {"7": -100, "9": -100, "10": -100},
    }
    assert {name: mock.seen[-1][2][name] for name in expected} == expected


def test_a_failed_request_is_reported_and_fails_the_command(mock):
    cli("bench", "--openai", mock.url, *LOAD)
    mock.failing_seeds = {mock.seen[-1][2]["seed"]}  # the second run repeats the first

    printed = cli("bench", "--openai", mock.url, "--json", *LOAD, code=1)
    report = json.loads(printed.splitlines()[0])
    assert (report["completed"], report["failed"], report["output_tokens"]) == (5, 1, 50)
    assert "HTTP 500: out of slots" in printed


def test_bench_names_a_server_that_it_cannot_use(mock):
    with absent_address() as address:
        assert address in cli("bench", "--openai", f"http://{address}", code=1)
        assert "http://" in cli("bench", "--openai", address, code=1)
    broken_key = {"OPENAI_API_KEY": "a\nb"}
    assert "line break" in cli("bench", "--openai", mock.url, env=broken_key, code=1)
    assert mock.seen == []


def test_the_comparison_bans_the_bytes_above_ascii(tiny_model, tiny_spm_model):
    assert id_list(read_model_file(tiny_model).banned_ids) == "128-255"
    assert id_list(read_model_file(tiny_spm_model).banned_ids) == "131-258"


def test_the_comparison_gives_our_side_as_many_tokens_as_it_means_to(tiny_model, start_server):
    size = 1024 * read_model_file(tiny_model).kv_bytes_per_token
    client = start_server(tiny_model, "--kv-cache-size", size).client
    assert client.list_models()[0].kv_cache_tokens == 1024


def test_the_table_has_the_ratio_to_the_best_peers_median_and_the_share_of_the_limit():
    speeds = {
        "Ropewalk": [30, 36.6, 33],
        "llama-server": [20, 21, 50],
        "llama-bench": [22, 1, 23],
        "OpenVINO GenAI": [27.5],
    }
    measurements = [
        Measurement("f", "decode", tool, speed) for tool in speeds for speed in speeds[tool]
    ]
    measurements.append(Measurement("f", "bytes_per_second", "machine", 44e9))
    results = Results({}, {"f": {"file_bytes": 10**9, "token_bytes": 10**9}}, measurements)
    row = "| 33.0 ±10% | 22.0 ±50% |  | 27.5 | **1.20x** | 75% of bandwidth |"
    assert row in tables.markdown(results)


def test_the_comparison_runs_our_side(tiny_model, tmp_path):
    flags = ["--sides", "Ropewalk", "--workloads", "start,overhead", "--rounds", "1"]
    paths = ["--ropewalk", BIN / "ropewalk", "--output", tmp_path / "out.json", tiny_model]
    command = [sys.executable, COMPARE, "--threads", "1", *flags, *paths]
    printed = subprocess.check_output(command, text=True, timeout=5 * PATIENCE)
    assert "Start to first token" in printed and "Peak resident" in printed

    saved = {m.figure: m for m in Results.load(tmp_path / "out.json").measurements}
    assert saved["overhead"].value > saved["streaming"].value > 0


def test_the_machines_limits_are_plausible_rates():
    limits = json.loads(subprocess.check_output([BIN / "machine_limits", "1"]))
    # Above these, the compiler has dropped the work.
    assert 0 < limits["bytes_per_second"] < 1e12
    assert 0 < limits["int8_per_second"] < 1e13
