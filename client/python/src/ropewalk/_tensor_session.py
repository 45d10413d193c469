"""What tensors, traces and executables need from their client."""

from __future__ import annotations

import threading
from typing import Any

import grpc

from . import _wire
from ._connection import Connection
from ._errors import from_rpc_error
from ._leases import Leases
from ._retries import unexpired

_SERVICE = "TensorService"
_STARTING_LEASES = threading.Lock()


class TensorSession(Connection):
    """Handles belong to one server, so these calls go to the first address and are not retried."""

    _started_leases: Leases | None = None

    def apply(self, name: str, /, *inputs: Any, **options: Any) -> Any:
        """Runs an op, or records it in a trace. A tensor's operators call this."""
        raise NotImplementedError

    def _free(self, handle: str) -> None:
        self._leases.forget(handle)
        self._tensor_call("Free", _wire.message("FreeRequest", handles=[handle]), None)

    def _tensor_call(self, method: str, request: Any, timeout: float | None) -> Any:
        try:
            return self._pinned(_SERVICE, method)(
                request,
                timeout=unexpired(self.timeout if timeout is None else timeout),
                metadata=self._metadata,
            )
        except grpc.RpcError as error:
            raise self._error(error) from None

    @property
    def _leases(self) -> Leases:
        return self._started_leases or self._start_leases()

    def _start_leases(self) -> Leases:
        methods = {name: self._pinned(_SERVICE, name) for name in ("Free", "Renew")}
        metadata, address = self._metadata, self.address

        def call(method: str, handles: list[str], timeout: float) -> Any:
            request = _wire.message(f"{method}Request", handles=handles)
            try:
                return methods[method](request, timeout=timeout, metadata=metadata)
            except grpc.RpcError as error:
                raise from_rpc_error(error, address) from None

        with _STARTING_LEASES:
            self._started_leases = self._started_leases or Leases(call)
        return self._started_leases

    def _on_close(self) -> None:
        if self._started_leases:
            self._started_leases.close()
        super()._on_close()
