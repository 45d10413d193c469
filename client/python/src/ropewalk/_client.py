"""The connection to one server."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import grpc

from . import _requests, _results, _wire
from ._errors import DeadlineExceededError, UnavailableError, from_rpc_error
from ._requests import GenerateOptions, Message
from ._results import Generation, Model, ServerInfo
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    # gRPC's own backoff grows to two minutes, long after a restarted server is back.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
}
_POLL_SECONDS = 0.05


class Client:
    """Calls a Ropewalk server. Threads may share one client.

    It connects on the first call. `timeout`, in seconds, limits each call that has no timeout of
    its own; for a stream it covers the whole answer. Failed calls raise `RopewalkError`.
    """

    def __init__(
        self,
        address: str = "localhost:50051",
        *,
        timeout: float | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        channel_options: Mapping[str, int | str] | None = None,
    ) -> None:
        self.address = address
        self.timeout = timeout
        options = list({**_CHANNEL_OPTIONS, **(channel_options or {})}.items())
        if credentials is None:
            self._channel = grpc.insecure_channel(address, options)
        else:
            self._channel = grpc.secure_channel(address, credentials, options)

    def generate(
        self,
        prompt: str | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Generation:
        """Returns the whole answer to one of `prompt`, `token_ids` and `messages`."""
        request = _requests.generate_request(prompt, options)
        reply = self._call("GenerationService", "Generate", request, timeout)
        return _results.read_generation(reply)

    def stream(
        self,
        prompt: str | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Stream:
        """Like `generate`, but piece by piece. The server's errors are raised when iterating."""
        request = _requests.generate_request(prompt, options)
        call = self._call("GenerationService", "GenerateStream", request, timeout)
        return Stream(call, self.address, owner=self)

    def tokenize(
        self,
        text: str | None = None,
        *,
        messages: Iterable[Message] | None = None,
        add_generation_prompt: bool | None = None,
        template_variables: Mapping[str, Any] | None = None,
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
            chat=_requests.chat(messages, add_generation_prompt, template_variables),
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
        reply = self._call("ModelService", "GetServerInfo", request, timeout)
        return _results.read_server_info(reply)

    def list_models(self, *, timeout: float | None = None) -> list[Model]:
        request = _wire.message("ListModelsRequest")
        reply = self._call("ModelService", "ListModels", request, timeout)
        return [_results.read_model(model) for model in reply.models]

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

    def close(self) -> None:
        """Closes the connection, and cancels the calls that are still running."""
        self._channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ropewalk.Client({self.address!r})"

    def _call(self, service: str, method: str, request: Any, timeout: float | None) -> Any:
        call = _wire.method(self._channel, service, method)
        try:
            return call(request, timeout=self.timeout if timeout is None else timeout)
        except grpc.RpcError as error:
            raise from_rpc_error(error, self.address) from None
