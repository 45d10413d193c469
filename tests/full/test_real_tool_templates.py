"""Real models' templates are read as the right family, and their own calls are ones we allow."""

import json
import os
from pathlib import Path

import pytest
import ropewalk

from tests.e2e.serving import Server
from tests.e2e.tool_models import ASK, END, TOOLS, write_tool_model
from tests.oracle.jinja_reference import render

TEMPLATES = os.environ.get("ROPEWALK_TEST_TEMPLATES")
pytestmark = pytest.mark.skipif(not TEMPLATES, reason="ROPEWALK_TEST_TEMPLATES is not set")

# A template, the text that its calls start with, and the text that follows them.
QWEN = ("<tool_call>", "<|im_end|>")
LLAMA = ('{"name": "weather"', "<|eot_id|>")
MISTRAL = ("[TOOL_CALLS]", "</s>")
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
}
CITY = {"type": "string", "description": "Where"}
PARAMETERS = {"type": "object", "properties": {"city": CITY}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Forecasts", "parameters": PARAMETERS}
WEATHER = [{"type": "function", "function": FUNCTION}]


def source(name):
    return (Path(TEMPLATES) / f"{name}.jinja").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FAMILIES)
def test_a_call_as_transformers_renders_it_is_allowed_and_read(name, tmp_path):
    function = {"name": "weather", "arguments": {"city": 'Zürich "}'}}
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
            resume_token_ids=client.tokenize(written),
            logit_bias={END: 100},
            max_tokens=999,
        )
        assert (out.finish_reason, out.token_ids, out.text) == ("tool_calls", [END], "")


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
