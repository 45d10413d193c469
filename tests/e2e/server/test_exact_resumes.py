"""A resume on another replica is exact or refused, and an outcome never depends on the past."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import ropewalk

from tests.e2e.support.model_files import BIN
from tests.e2e.support.serving import PATIENCE, environment
from tests.e2e.support.tiny_model import BPE, CHATML, KV_BYTES_PER_TOKEN, write_tiny_model

CHAT = {"messages": [{"role": "user", "content": "the answer"}], "ignore_eos": True, "seed": 1}
TEXT = {"prompt": "the answer", "ignore_eos": True, "seed": 1}


def resumed(origin, other, request, cut=5):
    """The whole answer's tokens at `origin`, and with all after the cut from `other`."""
    whole = origin.client.generate(**request)
    start = list(whole.token_ids[:cut])
    rest = other.client.generate(**request, resume_token_ids=start, fingerprint=whole.fingerprint)
    assert rest.finish_reason == whole.finish_reason
    return list(whole.token_ids), start + list(rest.token_ids)


def test_another_template_refuses_a_chat_but_not_a_plain_prompt(server, start_server, tmp_path):
    other = start_server(write_tiny_model(tmp_path / "tiny.gguf", template="Hello. " + CHATML))
    with pytest.raises(ropewalk.FailedPreconditionError, match="fingerprint"):
        resumed(server, other, CHAT | {"max_tokens": 20})
    whole, spliced = resumed(server, other, TEXT | {"max_tokens": 20})
    assert spliced == whole


def test_other_merges_refuse_a_prompt(server, start_server, tmp_path):
    vocabulary = replace(BPE, merges=[merge for merge in BPE.merges if merge != "h e"])
    other = start_server(write_tiny_model(tmp_path / "tiny.gguf", vocabulary))
    with pytest.raises(ropewalk.FailedPreconditionError, match="fingerprint"):
        resumed(server, other, TEXT | {"max_tokens": 20})


@pytest.mark.parametrize("form", ["%d %b %Y", "%A at %H:%M:%S.%f"])
def test_a_resume_keeps_the_date_that_it_began_with(start_server, tmp_path, form):
    model = write_tiny_model(
        tmp_path / "tiny.gguf", template=f"{{{{ strftime_now('{form}') }}}}" + CHATML
    )
    # 26 hours apart, so never on the same day.
    west, east = (start_server(model, env={"TZ": zone}) for zone in ("<-12>12", "<+14>-14"))
    request = CHAT | {"max_tokens": 40}
    whole, spliced = resumed(west, east, request)
    assert spliced == whole != list(east.client.generate(**request).token_ids)
    # A request that only pins the model sees today.
    yesterday = west.client.generate(**request).fingerprint
    today = east.client.generate(**request | {"seed": None}, fingerprint=yesterday).fingerprint
    assert today.rpartition("-d")[2][:8] > yesterday.rpartition("-d")[2][:8]
    with pytest.raises(ropewalk.FailedPreconditionError, match="time"):
        east.client.generate(**request, fingerprint=yesterday.rpartition("-d")[0] + "-d20270231")


@pytest.mark.parametrize("shift", [False, True])
def test_contexts_differ_only_once_the_smaller_is_full(start_server, tiny_model, shift):
    # As their memory might have cut them.
    small, large = (
        start_server(tiny_model, "--kv-cache-size", KV_BYTES_PER_TOKEN * size)
        for size in (128, 256)
    )
    request = TEXT | {"context_shift": shift}
    room = 128 - len(small.client.tokenize(TEXT["prompt"]))
    for origin, other in (small, large), (large, small):
        whole, spliced = resumed(origin, other, request | {"max_tokens": room})
        assert spliced == whole
    # With no limit of its own, it may end in time.
    stop = large.client.generate(**request, max_tokens=30).token_ids[-1]
    whole, spliced = resumed(large, small, request | {"stop_token_ids": [stop]}, cut=1)
    assert spliced == whole

    too_long = request | {"max_tokens": 200}
    for cut in (5, 150):
        with pytest.raises(ropewalk.FailedPreconditionError, match="context of 256"):
            resumed(large, small, too_long, cut)
    if shift:
        with pytest.raises(ropewalk.FailedPreconditionError, match="context of 128"):
            resumed(small, large, too_long)
    else:
        whole, spliced = resumed(small, large, too_long)
        assert spliced == whole and len(whole) == room


def test_a_resume_needs_no_fingerprint(server):
    whole = server.client.generate(**TEXT, max_tokens=9).token_ids
    assert (
        server.client.generate(**TEXT, max_tokens=9, resume_token_ids=whole[:4]).token_ids
        == whole[4:]
    )


@pytest.mark.parametrize("options", [100, 1500])
def test_a_wide_schema_has_one_outcome_however_often_it_is_sent(start_server, tmp_path, options):
    words = [f"{a}{b}{c}" for a in "abcdefgh" for b in 'ijklmn"' for c in 'opq",:']
    vocabulary = replace(BPE, tokens=BPE.tokens + words, types=BPE.types + [1] * len(words))
    server = start_server(write_tiny_model(tmp_path / "tiny.gguf", vocabulary, rows=640))
    text = {"type": "string", "maxLength": 100}
    objects = [
        {
            "type": "object",
            "properties": {"s": text, f"k{i}": {"const": i}},
            "required": ["s", f"k{i}"],
        }
        for i in range(options)
    ]

    def outcome():
        try:
            return server.client.generate(
                "a", json_schema={"anyOf": objects}, max_tokens=40, seed=1
            ).text
        except ropewalk.InvalidArgumentError as error:
            return str(error)

    assert len({outcome() for _ in range(6)}) == 1


@pytest.mark.parametrize("how", ["unary", "stream", "cli"])
def test_a_request_that_kills_replicas_reaches_only_three(how):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(6)]
    addresses = ",".join(f"127.0.0.1:{one.getsockname()[1]}" for one in listeners)

    def die_on_a_call(listener):
        with listener:
            try:
                connection, _ = listener.accept()
            except OSError:
                return False
        with connection:
            connection.sendall(bytes.fromhex("000000040000000000"))  # HTTP/2 settings
            received = b""
            while b"ropewalk.v1" not in received and (more := connection.recv(4096)):
                received += more
            return b"ropewalk.v1" in received

    with ThreadPoolExecutor(6) as pool:
        deaths = [pool.submit(die_on_a_call, one) for one in listeners]
        try:
            if how == "cli":
                command = [BIN / "ropewalk", "generate", "poison", "--server", addresses]
                assert (
                    subprocess.run(command, env=environment(), capture_output=True).returncode != 0
                )
            else:
                with (
                    ropewalk.Client(addresses, timeout=PATIENCE) as client,
                    pytest.raises(ropewalk.UnavailableError),
                ):
                    client.generate("poison") if how == "unary" else client.stream(
                        "poison"
                    ).result()
        finally:
            for listener in listeners:
                if listener.fileno() >= 0:
                    listener.shutdown(socket.SHUT_RDWR)
    assert sum(death.result() for death in deaths) == 3
