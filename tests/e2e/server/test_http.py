"""Probes and metrics."""

from contextlib import ExitStack

import pytest
import ropewalk
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.support.serving import connect

POST = b"POST /v1/completions HTTP/1.1\r\n"


def exchange(server, data):
    with connect(server.http_address) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read()


def test_routes(server):
    assert server.http("/healthz").status == 200
    assert server.http("/readyz?verbose=1").text == "ready\n"
    assert server.http("/nothing").status == 404
    refused = server.http("/metrics", "POST", body="x")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET, HEAD")


def test_requests_share_a_connection(server):
    replies = exchange(server, b"HEAD /healthz HTTP/1.1\r\n\r\nGET /readyz HTTP/1.0\r\n\r\n")
    head, get, body = replies.split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and b"Content-Length: 3" in head
    assert get.startswith(b"HTTP/1.0 200") and body == b"ready\n"


@pytest.mark.parametrize(
    ("status", "data"),
    [
        (400, b"\x16\x03\x01 not HTTP\r\n\r\n"),
        (400, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
        (431, b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 20_000 + b"\r\n\r\n"),
        (413, POST + b"Content-Length: 9000000\r\n\r\n" + b"x" * 70_000),
        (413, POST + b"Transfer-Encoding: chunked\r\n\r\nffffff\r\nx"),
        (400, POST + b"Transfer-Encoding: chunked\r\n\r\n1;" + b"x" * 40_000),
        (400, POST + b"Transfer-Encoding: gzip\r\n\r\n"),
        (400, POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
    ],
    ids=["binary", "http2", "header", "body", "chunk", "chunk-header", "encoding", "two-lengths"],
)
def test_a_bad_request_is_refused(server, status, data):
    assert exchange(server, data).startswith(b"HTTP/1.1 %d" % status)
    assert server.http("/healthz").status == 200


def test_idle_connections_cannot_lock_out_a_probe(start_server, tiny_model):
    server = start_server(tiny_model, launcher=["prlimit", "--nofile=128"])
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(server.http_address)) for _ in range(150)]
        assert server.http("/healthz").status == 200
        idle[0].setblocking(False)
        assert idle[0].recv(1) == b""


def test_metrics_equal_what_the_client_counted(start_server, tiny_model):
    # Guesses would change the steps and their rows.
    server = start_server(tiny_model, "--prompt-lookup", "off")
    client = server.client
    client.generate(token_ids=[1] * 7, max_tokens=5, n=2, ignore_eos=True)
    client.stream(token_ids=[1] * 3, max_tokens=4, ignore_eos=True).result()
    with pytest.raises(ropewalk.NotFoundError):
        client.tokenize("a", model='"}\nforged 1')
    version = client.server_info().version

    assert server.metric("requests_total") == server.metric("request_duration_seconds_count") == 4
    assert server.metric("requests_total", rpc="GenerateStream", outcome="ok") == 1
    assert server.metric("requests_total", rpc="Tokenize", outcome="not_found") == 1
    expected = {
        "prompt_tokens_total": 10,
        "generated_tokens_total": 14,
        "queue_time_seconds_count": 3,
        "time_to_first_token_seconds_count": 3,
        "time_between_tokens_seconds_count": 11,
        "batch_sequences_sum": 14,
        "batch_tokens_sum": 7 + 7 + 3 + 11,
        "preemptions_total": 0,
        "sequences_running": 0,
        "sequences_waiting": 0,
        "kv_cache_usage_ratio": 0,
        "ready": 1,
    }
    assert {name: server.metric(name) for name in expected} == expected
    assert server.metric("step_duration_seconds_sum") > 0
    assert server.metric("build_info", version=version) == 1

    response = server.http("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert "forged" not in response.text
    for family in text_string_to_metric_families(response.text):
        assert family.name.startswith("ropewalk_") and family.documentation
