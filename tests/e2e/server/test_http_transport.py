"""What becomes of HTTP calls when clients leave, stall or crowd in, and when the server stops."""

import http.client
import json
import signal
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import anthropic
import openai
import pytest

from tests.e2e.support.certificates import Identity
from tests.e2e.support.http_clients import QUESTION, anthropic_client, openai_client, post, raw_post
from tests.e2e.support.serving import ENDLESS, PATIENCE, connect, wait_for

SHORT = {"prompt": "a", "max_tokens": 3, "temperature": 0}


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_connection_cancels_running_and_waiting_calls(start_server, tiny_model, stream):
    server = start_server(tiny_model, "--max-sequences", 32)
    with connect(server.http_address) as first, connect(server.http_address) as second:
        for connection in (first, second):
            body = ENDLESS | {"max_tokens": -1, "stream": stream}
            connection.sendall(raw_post("/v1/completions", body))
        wait_for(lambda: server.metric("sequences_waiting") >= 32)
    server.wait_until_idle()
    assert server.metric("requests_total", rpc="Completions", outcome="cancelled") == 2
    assert server.metric("requests_total", rpc="Completions") == 2


def test_a_reader_that_stalls_holds_up_only_its_own_stream(start_server, tiny_model):
    server = start_server(tiny_model)
    tokens = 8000  # about 12 MB of events, far more than the sockets hold
    body = {"messages": QUESTION, "n": 8, "max_tokens": tokens // 8, "ignore_eos": True, "seed": 1}
    body |= {"top_logprobs": 20, "stream": True, "return_token_ids": True}
    host, port = server.http_address.rsplit(":", 1)
    with socket.socket() as connection:
        connection.settimeout(PATIENCE)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        connection.connect((host, int(port)))
        connection.sendall(raw_post("/v1/chat/completions", body))
        response = read_response(connection)

        def paused():
            before = server.metric("batch_tokens_sum")
            time.sleep(0.2)
            return before == server.metric("batch_tokens_sum")

        wait_for(paused)
        assert server.metric("generated_tokens_total") < tokens
        assert post(server, "/v1/completions", SHORT).status == 200
        *events, done, _ = response.read().split(b"\n\n")
    assert done == b"data: [DONE]"
    assert sum(len(json.loads(event[6:])["choices"][0]["token_ids"]) for event in events) == tokens


def test_hundreds_of_streams_take_no_more_threads(start_server, tiny_model):
    server = start_server(tiny_model, "--max-sequences", 400)
    threads = Path(f"/proc/{server.process.pid}/task")
    before = len(list(threads.iterdir()))
    body = {"prompt": "a", "max_tokens": -1, "ignore_eos": True, "stream": True}
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server.http_address)) for _ in range(300)]
        for connection in connections:
            connection.sendall(raw_post("/v1/completions", body))
        for connection in connections:
            assert connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        assert len(list(threads.iterdir())) <= before + 2  # gRPC's come and go
    server.wait_until_idle()


def test_a_full_queue_is_a_429_with_a_time_to_wait(start_server, tiny_model):
    server = start_server(tiny_model, "--max-sequences", 1, "--max-queue", 32)
    with connect(server.http_address) as hog, openai_client(server) as client:
        hog.sendall(raw_post("/v1/completions", ENDLESS | {"max_tokens": -1}))
        wait_for(lambda: server.metric("sequences_waiting") == 31)
        with pytest.raises(openai.RateLimitError) as refusal:
            client.chat.completions.create(model="tiny", messages=QUESTION, n=8, stream=True)
    assert int(refusal.value.response.headers["Retry-After"]) >= 1


def test_open_calls_leave_room_for_probes(start_server, tiny_model):
    server = start_server(tiny_model, launcher=["prlimit", "--nofile=128"])
    body = {"prompt": "a", "max_tokens": -1, "ignore_eos": True, "stream": True}
    with ExitStack() as stack:
        statuses = []
        for _ in range(70):
            connection = stack.enter_context(connect(server.http_address))
            connection.sendall(raw_post("/v1/completions", body))
            statuses.append(int(connection.recv(12, socket.MSG_WAITALL)[9:]))
        assert statuses == [200] * 44 + [429] * 26
        assert server.http("/healthz").status == 200


def test_a_body_in_chunks_after_a_continue_and_then_another_request(server):
    data = json.dumps(SHORT).encode()
    with connect(server.http_address) as connection:
        connection.sendall(
            b"POST /v1/completions HTTP/1.1\r\n"
            b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        assert connection.recv(25, socket.MSG_WAITALL) == b"HTTP/1.1 100 Continue\r\n\r\n"
        for byte in b"5\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n" % (data[:5], len(data) - 5, data[5:]):
            connection.sendall(bytes([byte]))
        connection.sendall(raw_post("/v1/completions", SHORT, "Connection: close\r\n"))
        _, *answers = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK")
    first, second = (json.loads(answer.split(b"\r\n\r\n")[1])["choices"] for answer in answers)
    assert first == second


def test_an_http_1_0_stream_is_not_chunked(server):
    request = raw_post("/v1/completions", SHORT | {"stream": True}).replace(b"/1.1", b"/1.0")
    with connect(server.http_address) as connection:
        connection.sendall(request)
        events = connection.makefile("rb").read().split(b"\r\n\r\n")[1]
    assert events.startswith(b"data: {") and events.endswith(b"data: [DONE]\n\n")


def test_keys_in_either_header(start_server, tiny_model):
    server = start_server(tiny_model, "--api-key", "a-key-for-this-test")
    packages = [(openai_client, openai), (anthropic_client, anthropic)]
    for make, package in packages:
        with make(server, api_key="a-key-for-this-test") as client:
            assert len(list(client.models.list())) == 1
        with make(server, api_key="wrong") as client, pytest.raises(package.AuthenticationError):
            client.models.list()
    # It does not wait for the body.
    with connect(server.http_address) as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n")
        response = read_response(connection)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert server.metric("requests_total", outcome="unauthenticated") == 3
    assert server.http("/readyz").status == 200


def test_a_long_request_and_its_stream_over_mutual_tls(start_server, tiny_model, tmp_path):
    authority = Identity.make(tmp_path, "authority")
    ours, theirs = (Identity.make(tmp_path, name, authority) for name in ("server", "client"))
    flags = ["--tls-cert", ours.cert, "--tls-key", ours.key, "--tls-client-ca", authority.cert]
    server = start_server(tiny_model, *flags)
    request = {"model": "tiny", "messages": QUESTION, "user": "x" * 300_000, "seed": 1, "n": 4}
    request |= {"max_tokens": 100, "top_logprobs": 5}
    with openai_client(server, scheme="https", verify=authority.trusted(theirs)) as client:
        whole = client.chat.completions.create(**request).choices[3].message.content
        pieces = [c.choices[0] for c in client.chat.completions.create(**request, stream=True)]
    assert "".join(piece.delta.content for piece in pieces if piece.index == 3) == whole
    stranger = openai_client(server, scheme="https", verify=authority.trusted())
    with stranger, pytest.raises(openai.APIConnectionError):
        stranger.models.list()


def test_the_log_has_the_ids_and_not_the_prompt(start_server, tiny_model):
    server = start_server(tiny_model, "--log-format", "json", "--log-level", "debug")
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    headers = {"X-Request-ID": "mine-1", "Traceparent": trace}
    response = post(server, "/v1/completions", SHORT | {"prompt": "a secret"}, headers=headers)
    assert response.headers["X-Request-Id"] == "mine-1"
    line = server.wait_for_log(r".*mine-1.*")[0]
    assert trace[3:35] in line and "Completions" in line
    post(server, "/v1/completions", b'{"prompt": "a secret')
    assert "secret" not in server.log
    odd = post(server, "/v1/completions", SHORT, headers={"X-Request-ID": 'a "b'})
    assert len(odd.headers["X-Request-Id"]) == 32


def test_shutdown_finishes_a_stream_and_tells_one_that_it_cuts(start_server, tiny_model):
    server = start_server(tiny_model, "--drain-timeout", 1)
    with openai_client(server) as client, anthropic_client(server) as other:
        extra = {"extra_body": {"ignore_eos": True}, "model": "tiny", "stream": True}
        short = client.chat.completions.create(messages=QUESTION, max_tokens=20, **extra)
        endless = client.chat.completions.create(messages=QUESTION, n=32, **extra)
        message = other.messages.create(messages=QUESTION, max_tokens=30_000, **extra)
        response = client.responses.create(input="a", **extra)
        server.process.send_signal(signal.SIGTERM)
        assert list(short)[-1].choices[0].finish_reason == "length"
        with pytest.raises(openai.APIError, match="shut down"):
            list(endless)
        with pytest.raises(anthropic.APIStatusError, match="shut down"):
            list(message)
        assert "shut down" in list(response)[-1].response.error.message
    assert server.process.wait(PATIENCE) == 0
