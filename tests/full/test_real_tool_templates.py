"""Real models' templates are read as the right family, and their own calls are ones we allow."""

import json
import os
import re
from pathlib import Path

import pytest
import ropewalk

from tests.e2e.support.serving import Server
from tests.e2e.support.tool_models import ASK, END, TOOLS, write_tool_model
from tests.oracle.jinja_reference import render

TEMPLATES = os.environ.get("ROPEWALK_TEST_TEMPLATES")
pytestmark = pytest.mark.skipif(not TEMPLATES, reason="ROPEWALK_TEST_TEMPLATES is not set")

# A template, the text that its calls start with, and the text that follows them.
QWEN = ("<tool_call>", "<|im_end|>")
LLAMA = ('{"name": "weather"', "<|eot_id|>")
MISTRAL = ("[TOOL_CALLS]", "</s>")
GEMMA = ("<|tool_call>", "<|tool_response>")
HARMONY = (" to=functions.", "<|call|>")
FAMILIES = {
    "Qwen-Qwen2.5-7B-Instruct": QWEN,
    "Qwen-Qwen3-0.6B": QWEN,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": QWEN,
    "meta-llama-Llama-3.1-8B-Instruct": LLAMA,
    "meta-llama-Llama-3.2-3B-Instruct": LLAMA,
    "meta-llama-Llama-3.3-70B-Instruct": LLAMA,
    "mistralai-Mistral-Nemo-Instruct-2407": MISTRAL,
    "Mistral-Small-3.2-24B-Instruct-2506": MISTRAL,
    "unsloth-mistral-Devstral-Small-2507": MISTRAL,
    "mistralai-Ministral-3-14B-Reasoning-2512": MISTRAL,
    "Qwen3-Coder": QWEN,
    "Qwen3.5-4B": QWEN,
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": QWEN,
    "StepFun3.5-Flash": QWEN,
    "google-gemma-4-31B-it": GEMMA,
    "google-gemma-4-31B-it-interleaved": ("<|tool_call>", "<turn|>"),
    "openai-gpt-oss-120b": HARMONY,
}
CITY = {"type": "string", "description": "Where"}
DAYS = {"type": "array", "items": {"type": "integer"}, "description": "When"}
BRIEF = {"type": "boolean", "description": "How"}
PROPERTIES = {"city": CITY, "days": DAYS, "brief": BRIEF}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
ARGUMENTS = {"city": 'Zürich "}\n', "days": [1, 2], "brief": True}
FUNCTION = {"name": "weather", "description": "Forecasts", "parameters": PARAMETERS}
WEATHER = [{"type": "function", "function": FUNCTION}]


def source(name):
    return (Path(TEMPLATES) / f"{name}.jinja").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FAMILIES)
def test_a_call_as_transformers_renders_it_is_allowed_and_read(name, tmp_path):
    function = {"name": "weather", "arguments": ARGUMENTS}
    call = {"id": "a1b2c3d4e", "type": "function", "function": function}
    messages = [*ASK, {"role": "assistant", "content": "", "tool_calls": [call]}]
    text, _ = render(
        source(name), messages, WEATHER, add_generation_prompt=False, bos_token="", eos_token="</s>"
    )
    start, end = FAMILIES[name]
    written = text[text.rindex(start) : text.rindex(end)]

    with Server(write_tool_model(tmp_path / "m.gguf", source(name))) as server:
        client = server.client
        prompt = client.detokenize(client.tokenize(messages=ASK, tools=WEATHER))
        assert "Forecasts" in prompt
        assert "You can use these tools" not in prompt
        out = client.generate(
            messages=ASK,
            tools=WEATHER,
            thinking=False,
            resume_token_ids=client.tokenize(written),
            logit_bias={END: 100},
            max_tokens=999,
        )
        assert (out.finish_reason, out.token_ids, out.text) == ("tool_calls", [END], "")


def chat_with_results(text):
    calls = [
        {"id": key, "type": "function", "function": {"name": "weather", "arguments": {"city": key}}}
        for key in ("Oslo", "Rome")
    ]
    return [
        *ASK,
        {"role": "assistant", "content": text, "reasoning_content": "Hm.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "Oslo", "content": "wet"},
        {"role": "tool", "tool_call_id": "Rome", "content": "dry"},
    ]


def prompt_of(name, folder, messages, **options):
    with Server(write_tool_model(folder / "m.gguf", source(name))) as server:
        ids = server.client.tokenize(messages=messages, tools=WEATHER, **options)
        return server.client.detokenize(ids).removeprefix("<|endoftext|>")


@pytest.mark.parametrize("name", ["Qwen3-Coder", "Qwen3.5-4B", "google-gemma-4-31B-it"])
def test_a_history_is_what_transformers_renders(name, tmp_path):
    messages = chat_with_results("")
    text, _ = render(source(name), messages, WEATHER, add_generation_prompt=True, bos_token="")
    assert prompt_of(name, tmp_path, messages) == text


@pytest.mark.parametrize("name", ["google-gemma-4-31B-it", "google-gemma-4-31B-it-interleaved"])
def test_gemma_answers_in_an_open_turn_after_its_results(name, tmp_path):
    prompt = prompt_of(name, tmp_path, chat_with_results("Wait."), thinking=True)
    assert re.findall(r'response:weather{value:<\|"\|>(...)', prompt) == ["wet", "dry"]
    assert "Wait." in prompt
    assert prompt.rindex("<|turn>model\n") > prompt.rindex("<turn|>")


def test_harmony_shows_every_call_with_its_reasoning_and_result(tmp_path):
    name = "openai-gpt-oss-120b"
    prompt = prompt_of(name, tmp_path, chat_with_results("Wait."), thinking=False)
    contents = re.findall(r"(?s)<\|message\|>(.*?)<\|", prompt)
    assert contents[3] == "Hm.\n\nWait."
    assert contents[4:] == ['{"city": "Oslo"}', '"wet"', '{"city": "Rome"}', '"dry"']
    assert "Reasoning: low" in contents[0]


def test_every_template_takes_a_call_and_its_result(tmp_path):
    failed = {}
    paths = sorted(Path(TEMPLATES).glob("*.jinja"))
    for path in paths:
        with Server(write_tool_model(tmp_path / "m.gguf", source(path.stem))) as server:
            request = {"tools": TOOLS[1:] + WEATHER, "tool_choice": "clock.now", "thinking": False}
            try:
                first = server.client.generate(messages=ASK, seed=1, **request)
                (call,) = first.tool_calls
                result = {"role": "tool", "tool_call_id": call.id, "content": "noon-o-clock"}
                ids = server.client.tokenize(
                    messages=[*ASK, first.message, result], tools=request["tools"]
                )
                prompt = server.client.detokenize(ids)
                assert json.loads(call.arguments_json) == {}
                assert "noon-o-clock" in prompt
                assert "Forecasts" in prompt
            except ropewalk.RopewalkError as error:
                failed[path.stem] = str(error)[:200]
    # These two render no chat at all without tools of their own kind, and the error says so.
    refused = {"CohereForAI-c4ai-command-r-plus-tool_use", "fireworks-ai-llama-3-firefunction-v2"}
    assert failed.keys() <= refused, failed
    assert all(error.startswith("chat template, line") for error in failed.values())
