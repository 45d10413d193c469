"""A streamed answer."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import grpc

from ._connection import Connection
from ._errors import FailedPreconditionError, RopewalkError
from ._results import Accumulator, Generation, read_generation
from ._resume import Resumption
from ._retries import is_transient, unexpired


class Stream:
    """Yields the pieces of an answer. Closing or dropping it cancels the request.

    If its server goes away, it goes on at another, and `resumes` counts how often. One thread at a
    time may iterate; any thread may call `close`.
    """

    def __init__(
        self,
        connection: Connection,
        request: Any,
        timeout: float | None,
        metadata: Mapping[str, str] | None,
    ) -> None:
        self.resumes = 0
        self._call: Any = None
        self._closed = threading.Event()
        self._connection = connection
        self._metadata = connection._metadata_with(metadata)
        self._attempts = connection._attempts(timeout)
        self._resumption = Resumption(request)
        self._was_cut = False
        self._error: RopewalkError | None = None
        self._total = Accumulator()
        self._header = Generation()
        self._start()

    def _start(self) -> None:
        call = self._connection._method(
            self._attempts.replica, "GenerationService", "GenerateStream"
        )
        request = self._resumption.next_request()
        try:
            timeout = unexpired(self._attempts.time_left)
        except RopewalkError as error:
            self._error = error  # like any other, it is raised by the iteration
            return
        self._call = call(request, timeout=timeout, metadata=self._metadata)
        if self._closed.is_set():
            self._call.cancel()

    def _recover(self, error: RopewalkError) -> bool:
        """Starts the rest of the answer elsewhere, if that may help."""
        started = self._resumption.started
        # An answer that has begun also looks past a replica that is full or has another model.
        elsewhere = error.retry_after is not None or isinstance(error, FailedPreconditionError)
        if not self._resumption.possible or not (is_transient(error) or (started and elsewhere)):
            return False
        if not self._attempts.wait_for_next(error, self._closed):
            return False
        self._was_cut = started
        self._start()
        return True

    def _next_message(self) -> Any:
        while not self._closed.is_set():
            if self._error is not None:
                raise self._error
            try:
                message = next(self._call)
            except grpc.RpcError as failure:
                if self._resumption.complete:
                    break
                error = self._connection._error(failure)
            else:
                if self._resumption.take(message):
                    self._attempts.note_progress()
                    self.resumes += self._was_cut
                    self._was_cut = False
                    return message
                continue
            if not self._recover(error):
                self._error = error
        raise StopIteration

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Generation:
        message = self._next_message()
        piece = read_generation(message)
        if message.HasField("seed"):
            self._header = piece
        self._total.add(piece)
        header = self._header
        return replace(piece, seed=header.seed, fingerprint=header.fingerprint, model=header.model)

    @property
    def received(self) -> Generation:
        """The pieces so far, added up. After an error, it has what a resumed request needs."""
        return self._total.total()

    def result(self) -> Generation:
        """Reads to the end, and returns the whole answer."""
        for _ in self:
            pass
        return self.received

    def close(self) -> None:
        """Cancels the request, if it is still running, and ends the iteration."""
        self._closed.set()
        if self._call is not None:
            self._call.cancel()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
