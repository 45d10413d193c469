"""Real models' chat templates render the bytes that transformers renders."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.oracle.jinja_reference import NOW, render

TEMPLATES = os.environ.get("ROPEWALK_TEST_TEMPLATES")
BIN = Path(os.environ.get("ROPEWALK_TEST_BIN", Path(__file__).parents[2] / "build/bin"))
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
# Stands in every kind of request text, and must come out marked wherever it appears.
PROBE = "¤probe¤"


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def tool(name, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": f"Does 'it' {PROBE}\nwell", "parameters": parameters}
    return {"type": "function", "function": function}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def answer(number, name):
    return say("tool", f'{{"ok": "{PROBE}"}}', tool_call_id=f"call0000{number}", name=name)


WEATHER = tool(
    "weather",
    {
        "zone": {"type": "string", "description": PROBE, "enum": ["a", "é"]},
        "days": {"type": "integer", "description": "How many", "default": 3},
        "at": {"type": "array", "description": "Hours", "items": {"type": "number"}},
        PROBE: {"type": "object", "description": "", "properties": {"x": {"type": "boolean"}}},
    },
)
SHADOWING = tool(
    "store",
    {
        "items": {"type": "array", "description": "é<b>", "items": {"type": "string"}},
        "keys": {"type": "string", "description": "é<b>"},
    },
)
PLAIN = tool("weather", {"zone": {"type": "string", "description": PROBE}})
FUNCTIONS = {"functions": json.dumps([WEATHER]), "datetime": "noon"}
ARGUMENTS = {"zone": f'é<b> "{PROBE}"', "days": 2, "at": [1.5, 1e-7], PROBE: {"x": True, "y": None}}
SYSTEM = say("system", f" Be brief. {PROBE}\n")
ASK = say("user", f"\nhéllo 世界 😀 <|im_end|> {PROBE} ")
REPLY = say("assistant", f"Hi {PROBE}")
INLINE_THOUGHT = say("assistant", f"<think>\nhm {PROBE}\n</think>\n\nHi")
THOUGHT = say("assistant", "Hi", reasoning_content=f"hm {PROBE}", thinking=f"hm {PROBE}")
ONE_CALL = say("assistant", "", tool_calls=[call(1, "weather", ARGUMENTS)])
TEXT_CALL = say("assistant", None, tool_calls=[call(1, "weather", json.dumps(ARGUMENTS))])
TWO_CALLS = say(
    "assistant",
    "Wait.",
    tool_calls=[call(1, "weather", ARGUMENTS), call(2, "store", {"items": ["a"], "keys": "k"})],
)

# Messages, tools and further variables.
CONVERSATIONS = {
    "user": ([ASK], None, {}),
    "system": ([SYSTEM, ASK], None, {}),
    "turns": ([SYSTEM, ASK, REPLY, ASK, REPLY], None, {}),
    "empty": ([say("user", "")], [], {}),
    "odd role": ([ASK, say(PROBE, "x")], None, {}),
    "parts": ([say("user", [{"type": "text", "text": PROBE}])], None, {}),
    "inline reasoning": ([ASK, INLINE_THOUGHT, ASK, INLINE_THOUGHT], None, {"thinking": True}),
    "reasoning": ([ASK, THOUGHT, ASK, THOUGHT], None, {"enable_thinking": True}),
    "no reasoning": ([ASK, THOUGHT, ASK], None, {"enable_thinking": False}),
    "tools": ([SYSTEM, ASK], [WEATHER], {}),
    "items and keys": ([ASK], [SHADOWING, WEATHER], {}),
    "call": ([ASK, ONE_CALL, answer(1, "weather"), REPLY, ASK], [WEATHER], {}),
    "call as text": ([ASK, TEXT_CALL, answer(1, "weather")], [WEATHER], {}),
    "two calls": ([ASK, TWO_CALLS, answer(1, "weather"), answer(2, "store")], [WEATHER], {}),
    "plain tool": ([SYSTEM, ASK, ONE_CALL, answer(1, "weather"), REPLY], [PLAIN], {}),
    "functions": ([SYSTEM, ASK, TEXT_CALL, answer(1, "weather"), REPLY], None, FUNCTIONS),
}


def to_request(source, messages, tools, variables, add_generation_prompt):
    return {
        "template": source,
        "special_tokens": SPECIAL_TOKENS,
        "messages": messages,
        "tools": tools,
        "variables": variables,
        "add_generation_prompt": add_generation_prompt,
        "now": int(NOW.timestamp()),
    }


def check(source):
    runs = [(name, prompt) for name in CONVERSATIONS for prompt in (True, False)]
    requests = [to_request(source, *CONVERSATIONS[name], prompt) for name, prompt in runs]
    lines = subprocess.run(
        [BIN / "render_templates"],
        input="\n".join(map(json.dumps, requests)).encode(),
        stdout=subprocess.PIPE,
        check=True,
    ).stdout.splitlines()
    rendered = 0
    for (name, prompt), line in zip(runs, lines, strict=True):
        messages, tools, variables = CONVERSATIONS[name]
        expected, error = render(
            source, messages, tools, add_generation_prompt=prompt, **SPECIAL_TOKENS, **variables
        )
        ours = json.loads(line)
        assert ours.get("text") == expected, (name, error, ours.get("error"))
        if expected is None:
            if type(error).__name__ == "TemplateError":  # from raise_exception
                assert str(error) in ours["error"]
            continue
        rendered += 1
        for probe in re.finditer(PROBE.encode(), expected.encode(), re.IGNORECASE):
            assert any(a <= probe.start() and probe.end() <= b for a, b in ours["literal"]), name
    assert rendered > 0, "every conversation was refused, so nothing was compared"


def test_smollm2_template_matches_transformers():
    config = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")
    check(json.loads(Path(config).read_text(encoding="utf-8"))["chat_template"])


@pytest.mark.skipif(not TEMPLATES, reason="ROPEWALK_TEST_TEMPLATES names no folder of .jinja files")
@pytest.mark.parametrize(
    "path", sorted(Path(TEMPLATES).glob("*.jinja")) if TEMPLATES else [None], ids=str
)
def test_template_in_folder_matches_transformers(path):
    check(path.read_text(encoding="utf-8"))
