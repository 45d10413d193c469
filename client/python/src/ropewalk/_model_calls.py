"""The calls about the server and its models."""

from __future__ import annotations

import time

from . import _results, _wire
from ._connection import Connection
from ._errors import DeadlineExceededError, UnavailableError
from ._results import Model, ServerInfo

_POLL_SECONDS = 0.05


class ModelCalls(Connection):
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
