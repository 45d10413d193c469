"""Turns keyword arguments into request messages."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from . import _wire
from ._errors import InvalidArgumentError

Message = Mapping[str, Any]
"""One turn of a conversation, such as {"role": "user", "content": "Hello"}.

As in OpenAI's API, it may also have `name`, `tool_calls`, `tool_call_id` and `reasoning_content`.
"""

Tool = Mapping[str, Any]
"""{"name", "description", "parameters", "strict"}, bare or wrapped as in OpenAI's API."""


class GenerateOptions(TypedDict, total=False):
    """The keyword arguments of `Client.generate` and `Client.stream`. None means the default."""

    token_ids: Iterable[int] | None
    messages: Iterable[Message] | None
    add_generation_prompt: bool | None
    template_variables: Mapping[str, Any] | None
    model: str | None
    max_tokens: int | None
    n: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    stop: str | Iterable[str] | None
    stop_token_ids: Iterable[int] | None
    ignore_eos: bool | None
    logprobs: bool | None
    top_logprobs: int | None
    prompt_logprobs: bool | None
    resume_token_ids: Iterable[int] | None
    resume_choices: Iterable[Iterable[int]] | None
    fingerprint: str | None
    priority: int | None
    json_object: bool | None
    json_schema: Mapping[str, Any] | str | None
    strict: bool | None  # False passes over what cannot be enforced of json_schema
    regex: str | None
    choice: Iterable[str] | None
    tools: Iterable[Tool] | None
    tool_choice: str | Tool | None  # "auto", "none", "required", or a tool or its name
    parallel_tool_calls: bool | None
    thinking: bool | None
    thinking_budget: int | None
    continue_final_message: bool | None
    context_shift: bool | None
    keep: int | None
    cache_salt: str | None


_SAMPLING = [field.name for field in _wire.message("Sampling").DESCRIPTOR.fields]
_CHAT = [
    "add_generation_prompt",
    "template_variables",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "thinking",
    "thinking_budget",
    "continue_final_message",
]
_FORMATS = ["json_object", "json_schema", "regex", "choice"]
_TURN_KEYS = ["role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content"]
_TOOL_MODES = {"auto": 1, "none": 2, "required": 3}


def require_one(**inputs: object) -> None:
    if sum(value is not None for value in inputs.values()) != 1:
        raise TypeError(f"give exactly one of: {', '.join(inputs)}")


def _json(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(dict(value) if isinstance(value, Mapping) else value, allow_nan=False)


def _function(entry: object, what: str) -> Mapping[str, Any]:
    """The part that has the name, of a tool or a call."""
    function = entry.get("function", entry) if isinstance(entry, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        raise InvalidArgumentError(f"{what} must be a mapping with a 'name' or a 'function'")
    return function


def _tool(tool: Tool) -> Any:
    function = _function(tool, "each of tools")
    if unknown := function.keys() - {"type", "name", "description", "parameters", "strict"}:
        raise InvalidArgumentError(f"tool {function['name']!r} has the key {min(unknown)!r}")
    return _wire.message(
        "Tool",
        name=function["name"],
        description=function.get("description"),
        parameters_json=_json(function.get("parameters")),
        strict=function.get("strict"),
    )


def _tool_call(call: Mapping[str, Any]) -> Any:
    function = _function(call, "each of tool_calls")
    arguments = _json(function.get("arguments"))
    return _wire.message(
        "ToolCall", id=call.get("id"), name=function["name"], arguments_json=arguments
    )


def _tool_choice(choice: str | Tool | None, parallel: bool | None) -> Any:
    if isinstance(choice, Mapping):
        name = _function(choice, "tool_choice")["name"]
        return _wire.message("ToolChoice", name=name, parallel=parallel)
    if choice in _TOOL_MODES:
        return _wire.message("ToolChoice", mode=_TOOL_MODES[choice], parallel=parallel)
    return _wire.message("ToolChoice", name=choice, parallel=parallel)


def _turn(index: int, turn: Message) -> Any:
    if (
        not isinstance(turn, Mapping)
        or "role" not in turn
        or not turn.keys() & {"content", "tool_calls"}
        or turn.keys() - _TURN_KEYS
    ):
        raise InvalidArgumentError(
            f"messages[{index}] must be a mapping with the keys 'role' and 'content'; "
            f"it may also have {', '.join(_TURN_KEYS[2:])}"
        )
    if isinstance(turn.get("content"), list):
        raise InvalidArgumentError(
            f"messages[{index}]['content'] must be a string; images and audio are not supported"
        )
    fields = dict(turn)
    fields["reasoning"] = fields.pop("reasoning_content", None)
    fields["tool_calls"] = [_tool_call(call) for call in turn.get("tool_calls") or ()]
    return _wire.message("ChatMessage", **fields)


def chat(
    messages: Iterable[Message] | None,
    add_generation_prompt: bool | None = None,
    template_variables: Mapping[str, Any] | None = None,
    tools: Iterable[Tool] | None = None,
    tool_choice: str | Tool | None = None,
    parallel_tool_calls: bool | None = None,
    thinking: bool | None = None,
    thinking_budget: int | None = None,
    continue_final_message: bool | None = None,
) -> Any:
    if messages is None:
        if add_generation_prompt is not None or template_variables is not None:
            raise TypeError("add_generation_prompt and template_variables go with messages")
        others = (tools, tool_choice, parallel_tool_calls, thinking, thinking_budget)
        if continue_final_message or any(option is not None for option in others):
            raise TypeError("the options for tools, thinking and continuing go with messages")
        return None
    return _wire.message(
        "Chat",
        messages=[_turn(index, turn) for index, turn in enumerate(messages)],
        add_generation_prompt=add_generation_prompt,
        continue_final_message=continue_final_message,
        template_variables_json=_json(template_variables or None),
        tools=[_tool(tool) for tool in tools or ()],
        tool_choice=_tool_choice(tool_choice, parallel_tool_calls),
        thinking=_wire.message("Thinking", enabled=thinking, budget_tokens=thinking_budget),
    )


def _output_format(json_object: Any, json_schema: Any, regex: Any, choice: Any, strict: Any) -> Any:
    if isinstance(choice, str):
        raise TypeError("choice must be a list of strings, not one string")
    formats = {
        "json_object": json_object or None,
        "json_schema": _json(json_schema),
        "regex": regex,
        "choice": None if choice is None else {"values": list(choice)},
    }
    given = {name: value for name, value in formats.items() if value is not None}
    if len(given) > 1:
        raise TypeError(f"give at most one of: {', '.join(_FORMATS)}")
    return _wire.message("OutputFormat", strict=strict, **given) if given else None


def generate_request(prompt: str | None, options: GenerateOptions) -> Any:
    if unknown := options.keys() - GenerateOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    fields: dict[str, Any] = dict(options)
    token_ids, messages = fields.pop("token_ids", None), fields.pop("messages", None)
    require_one(prompt=prompt, token_ids=token_ids, messages=messages)
    if token_ids is not None:
        fields["token_ids"] = _wire.message("TokenIds", ids=token_ids)
    fields["chat"] = chat(messages, **{name: fields.pop(name, None) for name in _CHAT})
    formats = {name: fields.pop(name, None) for name in [*_FORMATS, "strict"]}
    fields["output_format"] = _output_format(**formats)
    shift, keep = fields.pop("context_shift", None), fields.pop("keep", None)
    if keep is not None and not shift:
        raise TypeError("keep goes with context_shift=True")
    fields["context_shift"] = _wire.message("ContextShift", keep=keep) if shift else None
    fields["resume_choices"] = [
        _wire.message("TokenIds", ids=ids) for ids in fields.get("resume_choices") or ()
    ]
    if isinstance(fields.get("stop"), str):
        fields["stop"] = [fields["stop"]]
    sampling = _wire.message("Sampling", **{name: fields.pop(name, None) for name in _SAMPLING})
    return _wire.message("GenerateRequest", prompt=prompt, sampling=sampling, **fields)
