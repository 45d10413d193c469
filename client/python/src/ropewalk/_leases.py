"""Renews the handles that a client holds, and frees those that it drops."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from ._errors import RopewalkError

# Calls Free or Renew with handles and a timeout. It must not keep the client alive.
HandleCall = Callable[[str, list[str], float], Any]

_HANDLES_PER_CALL = 16384
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_CALL_SECONDS = 10.0
_CLOSE_SECONDS = 1.0


class Leases:
    """Has a thread for as long as it has handles. Thread-safe."""

    def __init__(self, call: HandleCall) -> None:
        self._call = call
        self._held: set[str] = set()
        self._dropped: deque[str] = deque()
        self._in_flight: list[str] = []
        self._closed = threading.Event()
        self._running = False
        self._lock = threading.Lock()
        self._freeing = threading.Lock()
        self._process = os.getpid()
        _OPEN.add(self)

    def hold(self, handle: str) -> None:
        with self._lock:
            self._held.add(handle)
            start, self._running = not self._running, True
        if start:
            threading.Thread(target=self._run, name="ropewalk-leases", daemon=True).start()

    def drop(self, handle: str) -> None:
        """Frees the handle soon. The garbage collector calls this, so it takes no lock."""
        self._dropped.append(handle)
        self._held.discard(handle)

    def forget(self, handle: str) -> None:
        self._held.discard(handle)

    def take_dropped(self) -> list[str]:
        """Handles that the caller must now free. If it fails to, their leases run out.

        Those that are being freed come again, so that the caller's request finds their room free.
        """
        with self._lock:
            return self._in_flight + self._next_batch()

    def flush(self, timeout: float | None = None) -> None:
        """Returns once what was dropped is freed."""
        with self._freeing, contextlib.suppress(RopewalkError):
            while True:
                with self._lock:
                    self._in_flight = handles = self._next_batch()
                if not handles:
                    return
                self._call("Free", handles, _CALL_SECONDS if timeout is None else timeout)

    def close(self) -> None:
        if self._closed.is_set() or self._process != os.getpid():
            return
        self._closed.set()
        self._dropped.extend(self._held.copy())
        self._held.clear()
        with contextlib.suppress(RopewalkError):
            while self._dropped or self._in_flight:
                handles, self._in_flight = self.take_dropped(), []
                self._call("Free", handles, _CLOSE_SECONDS)

    def _next_batch(self) -> list[str]:
        count = min(len(self._dropped), _HANDLES_PER_CALL)
        return [self._dropped.popleft() for _ in range(count)] if count else []

    def _run(self) -> None:
        due = 0.0
        while not self._closed.wait(_POLL_SECONDS):
            try:
                if time.monotonic() >= due:
                    due = time.monotonic() + self._renew()
                self.flush()
            except ValueError:  # the channel was closed
                return
            with self._lock:
                if not self._held and not self._dropped:
                    self._running = False
                    return

    def _renew(self) -> float:
        """Returns the seconds until the next renewal."""
        handles = list(self._held.copy())
        wait = 0.0
        try:
            for at in range(0, len(handles), _HANDLES_PER_CALL):
                batch = handles[at : at + _HANDLES_PER_CALL]
                reply = self._call("Renew", batch, _CALL_SECONDS)
                self._held.difference_update([batch[i] for i in reply.missing])
                wait = reply.lease_seconds / 4
        except RopewalkError:
            return _RETRY_SECONDS
        return wait


_OPEN: weakref.WeakSet[Leases] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for leases in list(_OPEN):
        with contextlib.suppress(ValueError):
            leases.close()
