"""Turns keyword arguments into request messages."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from . import _wire
from ._errors import InvalidArgumentError

Message = Mapping[str, str]
"""One turn of a conversation, such as {"role": "user", "content": "Hello"}."""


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
    fingerprint: str | None
    priority: int | None


_SAMPLING = [field.name for field in _wire.message("Sampling").DESCRIPTOR.fields]


def require_one(**inputs: object) -> None:
    if sum(value is not None for value in inputs.values()) != 1:
        raise TypeError(f"give exactly one of: {', '.join(inputs)}")


def chat(
    messages: Iterable[Message] | None,
    add_generation_prompt: bool | None,
    template_variables: Mapping[str, Any] | None,
) -> Any:
    if messages is None:
        if add_generation_prompt is not None or template_variables is not None:
            raise TypeError("add_generation_prompt and template_variables go with messages")
        return None
    turns = []
    for index, turn in enumerate(messages):
        if not isinstance(turn, Mapping) or set(turn) != {"role", "content"}:
            raise InvalidArgumentError(
                f"messages[{index}] must be a mapping with the keys 'role' and 'content' only"
            )
        turns.append(_wire.message("ChatMessage", **turn))
    variables = json.dumps(dict(template_variables)) if template_variables else None
    return _wire.message(
        "Chat",
        messages=turns,
        add_generation_prompt=add_generation_prompt,
        template_variables_json=variables,
    )


def generate_request(prompt: str | None, options: GenerateOptions) -> Any:
    if unknown := options.keys() - GenerateOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    fields: dict[str, Any] = dict(options)
    token_ids, messages = fields.pop("token_ids", None), fields.pop("messages", None)
    require_one(prompt=prompt, token_ids=token_ids, messages=messages)
    if token_ids is not None:
        fields["token_ids"] = _wire.message("TokenIds", ids=token_ids)
    fields["chat"] = chat(
        messages, fields.pop("add_generation_prompt", None), fields.pop("template_variables", None)
    )
    if isinstance(fields.get("stop"), str):
        fields["stop"] = [fields["stop"]]
    sampling = _wire.message("Sampling", **{name: fields.pop(name, None) for name in _SAMPLING})
    return _wire.message("GenerateRequest", prompt=prompt, sampling=sampling, **fields)
