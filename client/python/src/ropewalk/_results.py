"""What calls return: plain data classes, with no protobuf types in them."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal

FinishReason = Literal["stop", "length"]

_FINISH_REASONS: dict[int, FinishReason] = {1: "stop", 2: "length"}


@dataclass
class TokenLogprob:
    token_id: int
    token_bytes: bytes  # need not be whole UTF-8 characters
    logprob: float
    top: list[TokenLogprob] = field(default_factory=list)  # the likeliest tokens, best first


@dataclass
class Choice:
    """One sampled answer or, in a stream, its next piece."""

    index: int = 0
    text: str = ""
    token_ids: list[int] = field(default_factory=list)
    token_logprobs: list[TokenLogprob] = field(default_factory=list)
    finish_reason: FinishReason | None = None

    @property
    def logprobs(self) -> list[float]:
        """One number for each of `token_ids`, if asked for. `token_logprobs` has the details."""
        return [entry.logprob for entry in self.token_logprobs]


@dataclass
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0


@dataclass
class Generation:
    """An answer, or a piece of a streamed one.

    `text`, `token_ids`, `logprobs`, `token_logprobs` and `finish_reason` are those of choice 0.
    In a stream, `choices` holds only those with something new, and `usage` is zero until the end.
    """

    choices: list[Choice] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    seed: int | None = None
    fingerprint: str = ""
    model: str = ""
    prompt_token_logprobs: list[TokenLogprob] = field(default_factory=list)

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
    def prompt_logprobs(self) -> list[float]:
        """One number for each prompt token after the first, if asked for."""
        return [entry.logprob for entry in self.prompt_token_logprobs]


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
    )


def read_server_info(message: Any) -> ServerInfo:
    return ServerInfo(**_values(ServerInfo, message))


def read_model(message: Any) -> Model:
    model = Model(**_values(Model, message))
    model.end_token_ids = list(model.end_token_ids)
    return model
