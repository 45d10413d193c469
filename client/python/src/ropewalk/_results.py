"""What calls return: plain data classes, with no protobuf types in them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

FinishReason = Literal["stop", "length", "tool_calls"]

_FINISH_REASONS: dict[int, FinishReason] = {1: "stop", 2: "length", 3: "tool_calls"}


@dataclass
class TokenLogprob:
    token_id: int
    token_bytes: bytes  # need not be whole UTF-8 characters
    logprob: float
    top: list[TokenLogprob] = field(default_factory=list)  # the likeliest tokens, best first


@dataclass
class ToolCall:
    """A call of a tool or, in a stream, its next piece. Only the first has `id` and `name`."""

    index: int = 0
    id: str = ""
    name: str = ""
    arguments_json: str = ""

    @property
    def arguments(self) -> dict[str, Any]:
        """The parsed arguments. Raises `ValueError` unless the call is complete."""
        return dict(json.loads(self.arguments_json))


@dataclass
class Choice:
    """One sampled answer or, in a stream, its next piece."""

    index: int = 0
    text: str = ""
    token_ids: list[int] = field(default_factory=list)
    token_logprobs: list[TokenLogprob] = field(default_factory=list)
    finish_reason: FinishReason | None = None
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    stop_string: str | None = None  # the one that ended the output

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, ready to be appended to `messages`."""
        turn: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            turn["reasoning_content"] = self.reasoning
        if self.tool_calls:
            turn["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments_json},
                }
                for call in self.tool_calls
            ]
        return turn

    @property
    def logprobs(self) -> list[float]:
        """One number for each of `token_ids`, if asked for. `token_logprobs` has the details."""
        return [entry.logprob for entry in self.token_logprobs]


@dataclass
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    dropped_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass
class Generation:
    """An answer, or a piece of a streamed one.

    `text`, `token_ids` and the other members of a `Choice` are here too, as those of choice 0.
    In a stream, `choices` holds only those with something new, and `usage` is zero until the end.
    """

    choices: list[Choice] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    seed: int | None = None
    fingerprint: str = ""
    model: str = ""
    prompt_token_logprobs: list[TokenLogprob] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what was asked for and passed over

    @property
    def _first(self) -> Choice:
        return next((choice for choice in self.choices if choice.index == 0), Choice())

    @property
    def text(self) -> str:
        return self._first.text

    @property
    def token_ids(self) -> list[int]:
        return self._first.token_ids

    @property
    def logprobs(self) -> list[float]:
        return self._first.logprobs

    @property
    def token_logprobs(self) -> list[TokenLogprob]:
        return self._first.token_logprobs

    @property
    def finish_reason(self) -> FinishReason | None:
        return self._first.finish_reason

    @property
    def reasoning(self) -> str:
        return self._first.reasoning

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self._first.tool_calls

    @property
    def stop_string(self) -> str | None:
        return self._first.stop_string

    @property
    def message(self) -> dict[str, Any]:
        return self._first.message

    @property
    def prompt_logprobs(self) -> list[float]:
        """One number for each prompt token after the first, if asked for."""
        return [entry.logprob for entry in self.prompt_token_logprobs]


class Accumulator:
    """Adds up the pieces of a stream into the answer that `Client.generate` gives."""

    def __init__(self) -> None:
        self._head = Generation()
        self._pieces: dict[int, list[Choice]] = {}

    def add(self, piece: Generation) -> None:
        head = self._head
        if head.seed is None:
            head.seed = piece.seed
        head.fingerprint = piece.fingerprint or head.fingerprint
        head.model = piece.model or head.model
        head.warnings = piece.warnings or head.warnings
        head.usage = piece.usage
        head.prompt_token_logprobs += piece.prompt_token_logprobs
        for choice in piece.choices:
            self._pieces.setdefault(choice.index, []).append(choice)

    def total(self) -> Generation:
        for pieces in self._pieces.values():
            pieces[:] = [_joined(pieces)]
        return replace(
            self._head,
            choices=[_joined(pieces) for _, pieces in sorted(self._pieces.items())],
            prompt_token_logprobs=list(self._head.prompt_token_logprobs),
        )


def _joined(pieces: list[Choice]) -> Choice:
    calls: dict[int, list[ToolCall]] = {}
    for piece in pieces:
        for call in piece.tool_calls:
            calls.setdefault(call.index, []).append(call)
    return replace(
        pieces[-1],
        text="".join(piece.text for piece in pieces),
        reasoning="".join(piece.reasoning for piece in pieces),
        token_ids=[token for piece in pieces for token in piece.token_ids],
        token_logprobs=[entry for piece in pieces for entry in piece.token_logprobs],
        tool_calls=[
            replace(parts[0], arguments_json="".join(part.arguments_json for part in parts))
            for parts in calls.values()
        ],
    )


@dataclass
class ServerInfo:
    version: str
    device: str
    simd_target: str
    gpu_name: str
    threads: int
    ready: bool


@dataclass
class Model:
    name: str
    architecture: str
    fingerprint: str
    parameters: int
    weight_bytes: int
    vocab_size: int
    max_context: int
    kv_cache_bytes: int
    kv_cache_tokens: int
    kv_type: str
    has_chat_template: bool
    end_token_ids: list[int]
    state: str
    memory_bytes: int
    commit: str


def _values(cls: Any, message: Any) -> dict[str, Any]:
    return {entry.name: getattr(message, entry.name) for entry in fields(cls)}


def _read_logprobs(entries: Any) -> list[TokenLogprob]:
    return [
        TokenLogprob(entry.token_id, entry.token_bytes, entry.logprob, _read_logprobs(entry.top))
        for entry in entries
    ]


def read_generation(message: Any) -> Generation:
    """Reads a GenerateResponse or a GenerateStreamResponse."""
    choices = [
        Choice(
            index=choice.index,
            text=choice.text,
            token_ids=list(choice.token_ids),
            token_logprobs=_read_logprobs(choice.logprobs),
            finish_reason=_FINISH_REASONS.get(choice.finish_reason),
            reasoning=choice.reasoning,
            tool_calls=[ToolCall(**_values(ToolCall, call)) for call in choice.tool_calls],
            stop_string=choice.stop_string or None,
        )
        for choice in message.choices
    ]
    return Generation(
        choices=choices,
        usage=Usage(**_values(Usage, message.usage)),
        seed=message.seed,
        fingerprint=message.fingerprint,
        model=message.model,
        prompt_token_logprobs=_read_logprobs(message.prompt_logprobs),
        warnings=list(message.warnings),
    )


def read_server_info(message: Any) -> ServerInfo:
    return ServerInfo(**_values(ServerInfo, message))


def read_model(message: Any) -> Model:
    model = Model(**_values(Model, message))
    model.end_token_ids = list(model.end_token_ids)
    return model
