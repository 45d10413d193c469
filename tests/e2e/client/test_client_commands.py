"""generate, chat and tokenize, checked against the Python client's answers."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest

from tests.e2e.support.client_tools import absent_address, cli
from tests.e2e.support.model_files import BIN
from tests.e2e.support.serving import PATIENCE, environment

FLAGS = ["--max-tokens", 12, "--seed", 1, "--ignore-eos"]
OPTIONS = {"max_tokens": 12, "seed": 1, "ignore_eos": True}


def message(role, content):
    return {"role": role, "content": content}


@pytest.fixture
def at_server(server):
    return lambda *args, **options: cli(*args, "--server", server.address, **options)


def test_generate_prints_the_answer(at_server, client):
    expected = client.generate("Once\n", **OPTIONS).text + "\n"
    assert at_server("generate", "Once\n", *FLAGS) == expected
    assert at_server("generate", "-", *FLAGS, stdin=b"Once\n") == expected


def test_a_model_run_in_process_gives_the_servers_answer(tiny_model, client):
    printed = cli("generate", "Once", "--model", tiny_model, "--threads", 1, *FLAGS)
    assert printed == client.generate("Once", **OPTIONS).text + "\n"


def test_the_in_process_flags_take_effect(tiny_model, client):
    flags = ["--model", tiny_model, "--max-context", 32, "--ignore-eos", "--json"]
    plain = json.loads(cli("generate", "Once", *flags))
    quantized = json.loads(cli("generate", "Once", *flags, "--quantize", "Q8_0"))
    assert plain["usage"]["prompt_tokens"] + plain["usage"]["completion_tokens"] == 32
    assert quantized["fingerprint"] != plain["fingerprint"]


def test_json_has_what_the_python_client_has(at_server, client):
    flags = ["--json", "-n", 2, "--top-logprobs", 2, "--prompt-logprobs", *FLAGS]
    out = json.loads(at_server("generate", "Once", *flags))
    expected = client.generate(
        "Once", n=2, logprobs=True, top_logprobs=2, prompt_logprobs=True, **OPTIONS
    )

    names = "text token_ids logprobs prompt_logprobs finish_reason seed fingerprint model"
    for name in names.split():
        assert out[name] == getattr(expected, name), name
    assert out["usage"]["completion_tokens"] == 24
    assert out["choices"][1]["token_ids"] == expected.choices[1].token_ids
    top = out["token_logprobs"][0]["top"][1]
    assert bytes(top["bytes"]) == expected.token_logprobs[0].top[1].token_bytes


def test_logprobs_show_the_bytes_of_a_broken_character(at_server):
    flags = ["--logit-bias", "240=100", "--temperature", 0, "--max-tokens", 2, "--logprobs"]
    text, *rows = at_server("generate", "a", *flags).splitlines()
    assert text == "\ufffd\ufffd"
    assert [(row.split()[0], row.split()[2]) for row in rows] == [("240", '"\\xf0"')] * 2


def test_a_piped_chat_keeps_its_history_until_cleared(at_server, client):
    history = [message("system", "Be brief."), message("user", "one")]
    first = client.generate(messages=history, **OPTIONS).text
    history += [message("assistant", first), message("user", "two")]
    second = client.generate(messages=history, **OPTIONS).text

    lines = b"one\r\n\ntwo\n/clear\none\n/exit\nnever sent\n"
    printed = at_server("chat", "--system", "Be brief.", *FLAGS, stdin=lines)
    assert printed == f"{first}\n{second}\n{first}\n"
    assert at_server("generate", "one", "--system", "Be brief.", *FLAGS) == first + "\n"


def test_at_a_terminal_chat_outlives_ctrl_c_and_a_refused_message(server):
    ours, theirs = pty.openpty()
    flags = ["--server", server.address, "--logit-bias", "90=100", "--temperature", "0"]
    chat = subprocess.Popen(
        [BIN / "ropewalk", "chat", *flags],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment(),
    )

    def read_until(wanted):
        seen = b""
        while wanted not in seen:
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 4096)

    try:
        os.write(ours, b"\xff\n")
        read_until(b"not valid UTF-8")
        os.write(ours, b"go\n")
        read_until(b"ZZZ")
        chat.send_signal(signal.SIGINT)
        read_until(b"> ")
        os.write(ours, b"\x04")
        assert chat.wait(PATIENCE) == 0
    finally:
        chat.kill()
        os.close(ours)
        os.close(theirs)


def test_tokenize(at_server, client, spm_server):
    text = "é the<|im_end|>"
    ids = client.tokenize(text)
    assert at_server("tokenize", text).split() == [str(id) for id in ids]
    assert at_server("tokenize", text, "--pieces").endswith('"<|im_end|>"\n')

    def tokenize(*flags):
        return json.loads(cli("tokenize", text, "--json", "--server", spm_server.address, *flags))

    for flag, options in [
        ("--no-add-special", {"text": text, "add_special_tokens": False}),
        ("--no-parse-special", {"text": text, "parse_special_tokens": False}),
        ("--chat", {"messages": [message("user", text)]}),
    ]:
        expected = spm_server.client.tokenize(**options)
        assert tokenize(flag)["token_ids"] == expected != tokenize()["token_ids"]


@pytest.mark.parametrize("command", [["generate", "a"], ["chat"], ["tokenize", "a"], ["bench"]])
def test_a_server_that_is_not_there_is_named(command):
    with absent_address() as address:
        assert f"{address} is unavailable" in cli(*command, "--server", address, code=1)
        waited = cli(*command, "--server", address, "--wait", 0.1, code=1)
        assert f"{address} was not ready" in waited


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--temperature", "nan"], "temperature"),
        (["--logit-bias", "7"], "ID=BIAS"),
        (["--stop-token-id", "x"], "--stop-token-id"),
        (["--model", "m.gguf"], "not both"),
        (["--model", ""], "--model is empty"),
        (["--threads", 2], "go with --model"),
        (["--timeout", 0], "--timeout"),
        (["--model-name", "other"], "other"),
    ],
)
def test_a_bad_flag_is_named(at_server, flags, named):
    assert named in at_server("generate", "a", *flags, code=1)


def test_standard_input_is_limited(at_server):
    assert "64 MiB" in at_server("generate", "-", stdin=b"a" * ((64 << 20) + 1), code=1)
