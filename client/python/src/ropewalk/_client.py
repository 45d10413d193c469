"""The calls that a client can make."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _requests, _results, _wire
from ._connection import Connection
from ._errors import DeadlineExceededError, UnavailableError
from ._requests import GenerateOptions, Message, Tool
from ._results import Generation, Model, ServerInfo
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

_POLL_SECONDS = 0.05


class Client(Connection):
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

    def server_info(self, *, timeout: float | None = None) -> ServerInfo:
        request = _wire.message("GetServerInfoRequest")
        reply = self._call("ModelService", "GetServerInfo", request, timeout, max_retries=0)
        return _results.read_server_info(reply)

    def list_models(self, *, timeout: float | None = None) -> list[Model]:
        request = _wire.message("ListModelsRequest")
        reply = self._call("ModelService", "ListModels", request, timeout)
        return [_results.read_model(model) for model in reply.models]

    def load_model(
        self,
        source: str | None = None,
        *,
        name: str | None = None,
        quantize: str | None = None,
        max_context: int | None = None,
        kv_cache_bytes: int | None = None,
        timeout: float | None = None,
    ) -> Model:
        """Loads a model at each address, in place of any that has its name."""
        request = _wire.message(
            "LoadModelRequest",
            source=source,
            name=name,
            quantize=quantize,
            max_context=max_context,
            kv_cache_bytes=kv_cache_bytes,
        )
        replies = self._call_each("ModelService", "LoadModel", request, timeout)
        return _results.read_model(replies[-1].model)

    def unload_model(self, name: str, *, timeout: float | None = None) -> None:
        """Unloads a model at each address. Its open calls finish."""
        request = _wire.message("UnloadModelRequest", name=name)
        self._call_each("ModelService", "UnloadModel", request, timeout)

    def wait_until_ready(self, timeout: float | None = 60.0) -> None:
        """Waits until the server is up and has loaded its model; for ever if `timeout` is None.

        Raises `DeadlineExceededError`, saying what was last seen, when the time is up.
        """
        start = time.monotonic()
        seen = "it did not answer"
        while True:
            left = None if timeout is None else timeout - (time.monotonic() - start)
            if left is not None and left <= 0:
                raise DeadlineExceededError(
                    f"the server at {self.address} was not ready within {timeout:g} s: {seen}"
                )
            try:
                if self.server_info(timeout=left).ready:
                    return
                seen = "it is still loading"
            except (UnavailableError, DeadlineExceededError):
                pass
            time.sleep(_POLL_SECONDS)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ropewalk.Client({self.address!r})"
