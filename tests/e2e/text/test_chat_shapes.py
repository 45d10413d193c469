"""Any chat reaches any template whole, and an operator or a model can choose the template."""

import json
import os
import re

import pytest

from tests.e2e.support.chats import TOOLS, every_order, faults, make_chat, prompt_of
from tests.e2e.support.http_clients import post
from tests.e2e.support.model_files import succeed
from tests.e2e.support.picky_templates import ACCEPTING, PICKY, SYSTEM_ONLY_FIRST
from tests.e2e.support.seeded_folder import write_seeded_folder
from tests.e2e.support.serving import Server, refusal
from tests.e2e.support.tiny_model import CHATML, write_tiny_model
from tests.e2e.support.tool_models import ASK, CALL_TEMPLATES, write_tool_model


@pytest.fixture(scope="module", params=PICKY)
def picky(request, tmp_path_factory):
    path = write_tool_model(tmp_path_factory.mktemp("picky") / "m.gguf", PICKY[request.param])
    with Server(path) as running:
        yield running


@pytest.fixture
def serve(start_server, tmp_path):
    return lambda template: start_server(write_tool_model(tmp_path / "m.gguf", template))


def test_every_order_of_turns_is_answered_and_no_text_is_lost(picky):
    assert faults(picky, list(every_order(2, 40))) == {}


def test_a_longer_chat_starts_with_the_shorter_one_and_shows_all_that_was_said(picky):
    letters, earlier = "ss", ""
    for step in ["us", "xts", "dtt", "aus", "ctu", "asu"]:
        letters += step
        prompt = prompt_of(picky, make_chat(letters)[0], tools=TOOLS)
        assert prompt.startswith(earlier)
        said = [f"{letter}{i}-said" for i, letter in enumerate(letters) if letter not in "cd"]
        assert sorted(re.findall(r"\w+-said", prompt)) == sorted(said)
        earlier = prompt.removesuffix("<|im_start|>assistant\n")


def test_a_template_that_takes_a_chat_gets_it_as_it_is(serve):
    messages = make_chat("ssuuasoaus")[0]
    turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
    assert prompt_of(serve(ACCEPTING), messages) == turns + "<|im_start|>assistant\n"


def test_a_later_system_message_joins_the_turn_before_it(serve):
    assert prompt_of(serve(SYSTEM_ONLY_FIRST), make_chat("svus")[0]) == (
        "<|im_start|>system\ns0-said\n\nv1-said<|im_end|>\n"
        "<|im_start|>user\nu2-said\n\n<system>\ns3-said\n</system><|im_end|>\n<|im_start|>assistant\n"
    )


def test_only_the_tool_that_a_template_fails_on_is_simplified(serve):
    easy = {"name": "easy", "description": "", "parameters": {"properties": {"a": {"enum": [3]}}}}
    prompt = prompt_of(serve(PICKY["joins defaults as text"]), ASK, tools=[easy, *TOOLS])
    assert json.dumps(easy) in prompt
    assert json.dumps('{"enum":[1,2],"default":1}') in prompt


@pytest.mark.parametrize("style", CALL_TEMPLATES)
def test_our_own_call_comes_back_after_it_was_cut_short(serve, style):
    server = serve(CALL_TEMPLATES[style])
    request = {"tools": TOOLS, "tool_choice": "look", "thinking": False, "seed": 1}
    outs = (
        server.client.generate(messages=ASK, max_tokens=n, **request) for n in range(20, 200, 4)
    )
    cut = next(out for out in outs if out.tool_calls and out.tool_calls[0].arguments_json)
    assert cut.finish_reason == "length"
    body = {"messages": [*ASK, cut.message, *ASK], "tools": TOOLS, "max_tokens": 1}
    assert post(server, "/v1/chat/completions", body).status == 200
    assert "invalid_arguments" in prompt_of(server, body["messages"], tools=TOOLS)


@pytest.mark.parametrize(
    ("asked", "shown"),
    [("minimal", "low"), ("medium", "medium"), ("high", "xhigh"), ("max", "xhigh"), ("none", "")],
)
def test_an_effort_becomes_the_nearest_that_the_template_takes(serve, asked, shown):
    check = "{% if reasoning_effort | default('low') not in ['low', 'medium', 'xhigh'] %}"
    server = serve(check + "{{ raise_exception('no') }}{% endif %}{{ reasoning_effort }}" + CHATML)
    body = {"messages": ASK, "max_tokens": 1, "temperature": 0, "logprobs": True}
    variables = {"reasoning_effort": shown} if shown else {}
    answers = [
        post(server, "/v1/chat/completions", body | more).json["choices"]
        for more in ({"reasoning_effort": asked}, {"chat_template_kwargs": variables})
    ]
    assert answers[0] == answers[1]


@pytest.mark.parametrize("form", ["gguf", "config", "files", "quantized"])
def test_a_chat_with_tools_gets_the_tool_use_template(start_server, tmp_path, form):
    sources = {"default": "A{{ messages[0].content }}", "tool_use": "B{{ messages[0].content }}"}
    named = [{"name": name, "template": source} for name, source in sources.items()]
    config = {} if form == "files" else {"chat_template": named}
    model = write_seeded_folder(tmp_path / "m", "llama2", files={"tokenizer_config.json": config})
    if form == "files":
        (model / "chat_template.jinja").write_text(sources["default"])
        (model / "additional_chat_templates").mkdir()
        (model / "additional_chat_templates/tool_use.jinja").write_text(sources["tool_use"])
    if form == "quantized":
        succeed("quantize", model, model := tmp_path / "m.gguf", "--type", "f32")
    if form == "gguf":
        model = write_tool_model(tmp_path / "m.gguf", named)
    server = start_server(model)
    assert (prompt_of(server, ASK)[0], prompt_of(server, ASK, tools=TOOLS)[0]) == ("A", "B")


OWN = "{% for message in messages %}é \n{{ message.content }}{{ eos_token }}\n{% endfor %}\n"


@pytest.mark.parametrize(
    "saved",
    [
        OWN.encode(),
        OWN.replace("\n", "\r\n").encode("utf-8-sig"),
        OWN.encode("utf-16"),
        f"{OWN} \n\n".encode(),
    ],
    ids=["plain", "windows", "utf-16", "blank-lines"],
)
def test_a_file_replaces_the_template(start_server, server, tiny_model, tmp_path, saved):
    (tmp_path / "own.jinja").write_bytes(saved)
    own = start_server(tiny_model, "--chat-template", tmp_path / "own.jinja")
    assert prompt_of(own, ASK) == "é \nWill it rain?<|endoftext|>\n"
    assert own.client.list_models()[0].fingerprint != server.client.list_models()[0].fingerprint


def test_a_file_gives_a_base_model_a_template(start_server, tmp_path):
    (tmp_path / "own.jinja").write_text(CHATML)
    model = write_tiny_model(tmp_path / "m.gguf", template="")
    server = start_server(model, env={"ROPEWALK_CHAT_TEMPLATE": tmp_path / "own.jinja"})
    assert server.client.list_models()[0].has_chat_template
    assert server.client.generate(messages=ASK, max_tokens=1).token_ids


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (None, os.strerror(2)),
        (b"", "does not show a chat's messages"),
        (b"chatml\n", "does not show a chat's messages"),
        (json.dumps({"chat_template": OWN}).encode(), "it is JSON"),
        (b"\n{% if %}", "line 2"),
        (OWN.encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_before_the_model_is_looked_for(tmp_path, saved, cause):
    path = tmp_path / "own.jinja"
    if saved is not None:
        path.write_bytes(saved)
    error = refusal("some/model", "--chat-template", path)
    assert f"--chat-template {path}" in error
    assert cause in error
