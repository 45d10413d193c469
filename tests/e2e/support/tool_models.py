"""Tiny models whose templates write calls and reasoning as each family does, and tools for them."""

from dataclasses import replace

from gguf import TokenType

from tests.e2e.support.schemas import record
from tests.e2e.support.tiny_model import BPE, write_tiny_model

SPECIAL_TAGS = ["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "<|python_tag|>", "[THINK]", "[/THINK]"]
SPECIAL_TAGS += ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"]
SPECIAL_TAGS += ["<|return|>", "<|call|>", "<|channel>", "<channel|>", "<|tool_call>"]
SPECIAL_TAGS += ["<tool_call|>", '<|"|>', "<|tool_response>", "<turn|>", "<eos>"]
# The last is no real model's token. Without it, a random one would never end a value.
PLAIN_TAGS = ["<think>", "<tool_call>", "</tool_call>", "\n</parameter>"]
VOCABULARY = replace(
    BPE,
    tokens=[*BPE.tokens, *SPECIAL_TAGS, *PLAIN_TAGS],
    types=BPE.types
    + [TokenType.CONTROL] * len(SPECIAL_TAGS)
    + [TokenType.USER_DEFINED] * len(PLAIN_TAGS),
)
END = VOCABULARY["<|im_end|>"]

WEATHER = record(["city"], city={"type": "string", "maxLength": 6}, days={"enum": [1, 2]})
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"name": "clock.now", "description": "Takes nothing"},
]
PARAMETERS = {"weather": WEATHER, "clock.now": {"maxProperties": 0}}
ASK = [{"role": "user", "content": "Will it rain?"}]


def write_tool_model(path, template):
    return write_tiny_model(path, VOCABULARY, template=template)


def _template(call, *, around=("", ""), header="\n", opening=""):
    """`call` is how one is written, from `name`, `arguments` and `id`."""
    return (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for message in messages %}"
        f"<|im_start|>{{{{ message.role }}}}{header}{{{{ message.content }}}}"
        f"{{% if message.tool_calls %}}{around[0]}{{% for call in message.tool_calls %}}"
        "{% set name, id = call.function.name, call.id %}"
        f"{{% set arguments = call.function.arguments | tojson %}}{call}"
        f"{{% endfor %}}{around[1]}{{% endif %}}{{{{ message.tool_call_id }}}}<|im_end|>"
        f"{{% endfor %}}{{% if add_generation_prompt %}}<|im_start|>assistant{header}{opening}"
        "{% endif %}"
    )


_QWEN = '<tool_call>\n{"name": "{{ name }}", "arguments": {{ arguments }}}\n</tool_call>'
_NINE = "{% if id | length != 9 %}{{ raise_exception('ids have 9 characters') }}{% endif %}"
_LISTED = '{"name": "{{ name }}", "arguments": {{ arguments }}, "id": "{{ id }}"}'
_XML = (
    "<tool_call>\n<function={{ name }}>\n{% for key, value in call.function.arguments | items %}"
    "<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
)
_GEMMA = (
    "<|tool_call>call:{{ name }}{{ '{' }}{% for key, value in call.function.arguments | dictsort %}"
    '{{ key }}:{% if value is string %}<|"|>{{ value }}<|"|>{% else %}{{ value }}{% endif %}'
    "{{ ',' if not loop.last }}{% endfor %}}<tool_call|>"
)
_GEMMA_RESULTS = (
    "{% for result in message.tool_responses %}"
    "<|tool_response>response:{{ result.name }}={{ result.response }}{% endfor %}"
)
# Like the real one, it needs descriptions, and shows a message's first call alone.
_HARMONY = (
    "Reasoning: {{ reasoning_effort | default('medium') }}"
    "{% for tool in tools or [] %}{{ ' ' + tool.function.description }}{% endfor %}"
    "{% for message in messages %}<|start|>{{ message.role }}"
    "{% if message.thinking %}<|channel|>analysis<|message|>{{ message.thinking }}<|end|>"
    "<|start|>assistant{% endif %}"
    "{% if message.tool_calls %}{% set call = message.tool_calls[0].function %}"
    " to=functions.{{ call.name }}<|channel|>commentary json<|message|>"
    "{{ call.arguments | tojson }}<|call|>"
    "{% else %}<|message|>{{ message.content }}<|end|>{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)

CALL_TEMPLATES = {
    "qwen": _template(_QWEN),
    "llama": _template(
        '{"name": "{{ name }}", "parameters": {{ arguments }}}', header="<|end_header_id|>"
    ),
    "mistral list": _template(_NINE + _LISTED, around=("[TOOL_CALLS][", "]")),
    "mistral args": _template("[TOOL_CALLS]{{ name }}[ARGS]{{ arguments }}"),
    "mistral ids": _template(
        _NINE + "[TOOL_CALLS]{{ name }}[CALL_ID]{{ id }}[ARGS]{{ arguments }}"
    ),
    "xml": _template(_XML),
    "gemma": _template(
        _GEMMA,
        around=("", _GEMMA_RESULTS),
        opening="{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}",
    ),
    "harmony": _HARMONY,
    "without tools": BPE.template,
}
THINKING_TEMPLATES = {
    "switch": _template(
        _QWEN, opening="{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    ),
    "always open": _template(_QWEN, opening="<think>\n"),
    "special tags": _template(_QWEN, opening="{# [THINK] [/THINK] #}"),
}
