"""The calls that a client can make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _requests, _results, _wire
from ._connection import Connection
from ._embeddings import EmbeddingCalls
from ._model_calls import ModelCalls
from ._requests import GenerateOptions, Message, Tool
from ._results import Generation
from ._stream import Stream
from ._tensor_client import TensorMethods
from ._verify import VerifyCalls

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client(
    EmbeddingCalls,
    ModelCalls,
    TensorMethods,
    VerifyCalls,
    Connection,
):
    """Calls a Ropewalk server, or several replicas in turn. Threads may share one client.

    It connects on the first call. `timeout`, in seconds, limits each call that has no timeout of
    its own; for a stream it covers the whole answer. `api_key` defaults to ROPEWALK_API_KEY. A call
    that finds a server away goes on at the next address, for up to `max_retries` further rounds of
    them. Failed calls raise `RopewalkError`.
    """

    def generate(
        self,
        prompt: str | None = None,
        *,
        timeout: float | None = None,
        metadata: Mapping[str, str] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Generation:
        """Returns the whole answer to one of `prompt`, `token_ids` and `messages`."""
        request = _requests.generate_request(prompt, options)
        reply = self._call("GenerationService", "Generate", request, timeout, metadata=metadata)
        return _results.read_generation(reply)

    def stream(
        self,
        prompt: str | None = None,
        *,
        timeout: float | None = None,
        metadata: Mapping[str, str] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Stream:
        """Like `generate`, but piece by piece. The server's errors are raised when iterating."""
        request = _requests.generate_request(prompt, options)
        return Stream(self, request, timeout, metadata)

    def tokenize(
        self,
        text: str | None = None,
        *,
        messages: Iterable[Message] | None = None,
        add_generation_prompt: bool | None = None,
        template_variables: Mapping[str, Any] | None = None,
        tools: Iterable[Tool] | None = None,
        thinking: bool | None = None,
        add_special_tokens: bool = True,
        parse_special_tokens: bool = True,
        model: str | None = None,
        timeout: float | None = None,
    ) -> list[int]:
        """Returns the token ids that `generate` would use for `text` or `messages`."""
        _requests.require_one(text=text, messages=messages)
        request = _wire.message(
            "TokenizeRequest",
            model=model,
            text=text,
            chat=_requests.chat(
                messages, add_generation_prompt, template_variables, tools=tools, thinking=thinking
            ),
            add_special_tokens=add_special_tokens,
            parse_special_tokens=parse_special_tokens,
        )
        return list(self._call("GenerationService", "Tokenize", request, timeout).token_ids)

    def detokenize(
        self,
        token_ids: Iterable[int],
        *,
        skip_special_tokens: bool = False,
        model: str | None = None,
        timeout: float | None = None,
    ) -> str:
        """Returns the tokens' text. Bytes that form no character become U+FFFD."""
        request = _wire.message(
            "DetokenizeRequest",
            model=model,
            token_ids=token_ids,
            skip_special_tokens=skip_special_tokens,
        )
        return str(self._call("GenerationService", "Detokenize", request, timeout).text)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ropewalk.Client({self.address!r})"
