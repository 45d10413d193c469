"""Both clients, when a replica is away, shuts down or dies in mid-stream."""

import json
import subprocess
import time

import grpc
import pytest
import ropewalk

from tests.e2e.support.client_tools import absent_address, cli
from tests.e2e.support.cutting_proxy import A_TOKEN, CuttingProxy
from tests.e2e.support.model_files import BIN
from tests.e2e.support.serving import ENDLESS, PATIENCE, environment, force, wait_for
from tests.e2e.support.tiny_model import write_tiny_model

# A reader with so small a window holds its server back, so that the answer cannot be over yet.
SMALL_WINDOW = {"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": 1024}
LONG = {"prompt": "a", "max_tokens": 1300, "top_logprobs": 20, "ignore_eos": True}
# Clients give up at the third cut in a row with nothing gained.
CUTS = [1, 2, A_TOKEN, 1, A_TOKEN, 5]


def essence(answer):
    usage = answer.usage.prompt_tokens, answer.usage.completion_tokens
    return answer.choices, answer.prompt_token_logprobs, usage


@pytest.mark.parametrize("code", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL])
@pytest.mark.parametrize(
    "options",
    [
        {"prompt": "a", "repetition_penalty": 1.3},
        {"prompt": "a", "n": 8, "stop": ["a", "ee"], "logprobs": True, "seed": 1},
        {"token_ids": [97, 98] * 1200, "n": 2, "prompt_logprobs": True, "max_tokens": 5},
    ],
    ids=["one", "choices", "scores"],
)
def test_a_stream_cut_again_and_again_reads_as_one(server, options, code):
    request = {"max_tokens": 600, "ignore_eos": True} | options
    with (
        CuttingProxy(server.address, lengths=CUTS, code=code) as proxy,
        ropewalk.Client(proxy.address, timeout=PATIENCE) as client,
    ):
        stream = client.stream(**request)
        pieces = list(stream)
        answer = stream.received
    assert essence(answer) == essence(server.client.generate(**request | {"seed": answer.seed}))
    ends = [choice.index for piece in pieces for choice in piece.choices if choice.finish_reason]
    assert sorted(ends) == list(range(request.get("n", 1)))
    assert stream.resumes >= 1


@pytest.mark.parametrize(
    "flags",
    [
        ["a", "--max-tokens", 600],
        ["a", "--max-tokens", 600, "-n", 8, "--stop", "a", "--logprobs"],
        ["xy" * 1200, "--max-tokens", 5, "--prompt-logprobs"],
    ],
    ids=["one", "choices", "scores"],
)
def test_the_cpp_client_resumes_too(server, flags):
    command = ["generate", *flags, "--ignore-eos", "--json", "--server"]
    with CuttingProxy(server.address, lengths=CUTS, code=grpc.StatusCode.INTERNAL) as proxy:
        cut = json.loads(cli(*command, proxy.address))
    whole = json.loads(cli(*command, server.address, "--seed", cut["seed"]))
    for answer in (cut, whole):
        del answer["usage"]["cached_tokens"]
    assert cut == whole


def test_a_replica_with_another_model_is_passed_over(server, start_server, tmp_path):
    other = start_server(write_tiny_model(tmp_path / "tiny.gguf", seed=1))
    request = LONG | {"max_tokens": 400, "seed": 1}
    with (
        CuttingProxy(server.address, other.address, lengths=[1]) as proxy,
        ropewalk.Client(proxy.address, timeout=PATIENCE) as client,
    ):
        stream = client.stream(**request)
        assert essence(stream.result()) == essence(server.client.generate(**request))
    assert other.metric("requests_total", outcome="failed_precondition") == 1


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_stream_outlives_its_replica(start_server, tiny_model, how):
    replicas = [start_server(tiny_model, "--drain-timeout", 0) for _ in range(2)]
    addresses = [replica.address for replica in replicas]
    with ropewalk.Client(addresses, timeout=PATIENCE, channel_options=SMALL_WINDOW) as client:
        stream = client.stream(**LONG, n=2)
        next(stream)
        spare, busy = sorted(replicas, key=lambda replica: replica.metric("prompt_tokens_total"))
        getattr(busy, how)()
        answer = stream.result()
    assert stream.resumes == 1
    assert essence(answer) == essence(spare.client.generate(**LONG, n=2, seed=answer.seed))


def test_the_cli_outlives_its_replica(start_server, tiny_model):
    replicas = [start_server(tiny_model) for _ in range(2)]
    flags = ["generate", "a", "--seed", "1", "--max-tokens", "4000", "--ignore-eos", "--server"]
    command = [BIN / "ropewalk", *flags, ",".join(replica.address for replica in replicas)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as process:
        wait_for(lambda: any(replica.metric("generated_tokens_total") for replica in replicas))
        spare, busy = sorted(replicas, key=lambda replica: replica.metric("prompt_tokens_total"))
        busy.kill()
        text = process.communicate(timeout=PATIENCE)[0].decode()
    assert process.returncode == 0 and text == cli(*flags, spare.address)


def test_calls_take_turns_and_pass_over_an_absent_replica(start_server, tiny_model):
    replicas = [start_server(tiny_model) for _ in range(2)]
    both = ",".join(replica.address for replica in replicas)
    counts = lambda: [replica.metric("requests_total", rpc="Tokenize") for replica in replicas]  # noqa: E731
    with ropewalk.Client(both) as client:
        assert [client.tokenize("a") for _ in range(6)] == [[97]] * 6
    assert counts() == [3, 3]
    # One name for several addresses, as a headless service is.
    with ropewalk.Client(f"ipv4:{both}") as client:
        wait_for(lambda: client.tokenize("a") and min(counts()) > 6)
    with (
        absent_address() as absent,
        ropewalk.Client([absent, replicas[0].address], max_retries=0) as client,
    ):
        assert [client.tokenize("a") for _ in range(4)] == [[97]] * 4
        assert cli("tokenize", "a", "--server", f"{absent},{replicas[0].address}") == "97\n"


def test_an_answer_from_the_server_is_not_retried(start_server, tiny_model):
    server = start_server(tiny_model, "--max-streams", 1, client_options={"max_retries": 5})
    with server.client.stream(**ENDLESS) as stream:
        next(stream)
        assert server.metric("calls_open") == 1
        with pytest.raises(ropewalk.ResourceExhaustedError, match="--max-streams") as refusal:
            server.client.stream("a").result()
        assert refusal.value.retry_after == 1
    wait_for(lambda: server.metric("calls_open") == 0)
    with pytest.raises(ropewalk.InvalidArgumentError) as refusal:
        server.client.generate("a", top_p=2)
    assert refusal.value.retry_after is None and server.metric("requests_total") == 3


def test_a_full_queue_says_when_to_come_back(start_server, tiny_model):
    server = start_server(tiny_model, "--max-sequences", 1, "--max-queue", 0)
    with server.client.stream(**ENDLESS | {"n": 1}) as stream:
        next(stream)
        with pytest.raises(ropewalk.ResourceExhaustedError, match="--max-queue") as refusal:
            server.client.generate("a")
    assert refusal.value.retry_after > 0


def test_requests_are_served_through_the_shutdown_delay(start_server, tiny_model):
    server = start_server(tiny_model, "--shutdown-delay", "1h")
    server.process.terminate()
    wait_for(lambda: server.http("/readyz").status == 503)
    assert server.http("/healthz").status == 200 and not server.client.server_info().ready
    assert server.client.generate("a", max_tokens=1, **force(98)).text == "b"
    server.kill()


def test_an_aged_connection_keeps_its_calls(start_server, tiny_model):
    server = start_server(tiny_model, "--max-connection-age", 1)
    with ropewalk.Client(server.address, max_retries=0, channel_options=SMALL_WINDOW) as client:
        stream = client.stream(**LONG)
        next(stream)
        time.sleep(1.5)
        assert client.tokenize("a") == [97] and len(stream.result().token_ids) == LONG["max_tokens"]
