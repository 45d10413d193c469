"""Chat templates that lose or refuse messages in the ways that real ones do."""

_QWEN_CALLS = (
    "{% for call in message.tool_calls or [] %}<tool_call>"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}"
)


def _template(
    check="", *, before="", shown="true", text="{{ message.content }}", calls=_QWEN_CALLS
):
    return (
        "{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}"
        f"{before}{{% for message in messages %}}{check}{{% if {shown} %}}"
        f"<|im_start|>{{{{ message.role }}}}\n{text}{calls}<|im_end|>\n{{% endif %}}{{% endfor %}}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def _refuse(condition):
    return f"{{% if {condition} %}}{{{{ raise_exception('not this') }}}}{{% endif %}}"


_KNOWN = "message.role in ['user', 'assistant', 'tool']"
_COUNT = "{% set seen = namespace(turns=0) %}"
_ALTERNATE = (
    "{% if message.role in ['user', 'assistant'] and not message.tool_calls %}"
    + _refuse("(message.role == 'user') != (seen.turns % 2 == 0) or not message.content")
    + "{% set seen.turns = seen.turns + 1 %}{% endif %}"
)
_LAST_SYSTEM = "{{ (messages | selectattr('role', 'eq', 'system') | list | last or {}).content }}"
_DEFAULTS = (
    "{% for tool in tools or [] %}{{ '// ' + tool.function.description }}"
    "{% for spec in (tool.function.parameters or {}).get('properties', {}).values() %}"
    "{% if spec.default is defined %}{{ 'default: ' + spec.default }}{% endif %}"
    "{% endfor %}{% endfor %}"
)

ACCEPTING = _template()
SYSTEM_ONLY_FIRST = _template(_refuse(f"not ({_KNOWN} or message.role == 'system' and loop.first)"))
PICKY = {
    "refuses a later system message": SYSTEM_ONLY_FIRST,
    "drops a later system message": _template(shown=f"{_KNOWN} or loop.first"),
    "keeps the last system message": _template(before=_LAST_SYSTEM, shown=_KNOWN),
    "has no system role": _template(_refuse(f"not {_KNOWN}")),
    "must alternate": _template(_ALTERNATE, before=_COUNT),
    "takes one call": _template(_refuse("message.tool_calls and message.tool_calls | length > 1")),
    "drops text beside a call": _template(text="{{ message.content if not message.tool_calls }}"),
    "joins defaults as text": _template(before=_DEFAULTS),
    "needs a list of tools": _template(before="{% for tool in tools %}{% endfor %}"),
    "knows no tools": _template(shown="message.role != 'tool'", calls=""),
}
