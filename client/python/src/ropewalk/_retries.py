"""When a failed call is tried again, and where."""

from __future__ import annotations

import random
import threading
import time

import grpc

from ._errors import DeadlineExceededError, RopewalkError

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0
# What a proxy or a closing connection may make of a replica's death.
_CUT_CODES = {grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN, grpc.StatusCode.CANCELLED}
# A request may be what killed them, so it is not taken round the whole fleet.
_MAX_DEATHS = 3
# gRPC's words for a try that reached no server, and for a proxy's 502 or 503. The last is for when
# it meets the proxy's error page before it has reported the status.
_NOT_SENT = ("failed to connect", "backends failing", "resol", "status: 50", "END_STREAM flag")


def is_transient(error: RopewalkError) -> bool:
    """Whether the server was away, as opposed to having answered."""
    if error.code == grpc.StatusCode.UNAVAILABLE:
        return True
    return error.code in _CUT_CODES and error.request_id is None


def _died_with_the_call(error: RopewalkError) -> bool:
    return error.request_id is None and not any(words in str(error) for words in _NOT_SENT)


def unexpired(timeout: float | None) -> float | None:
    """gRPC sends a call that is already out of time, and a quick answer can beat its timer."""
    if timeout is not None and timeout <= 0:
        raise DeadlineExceededError("the deadline passed before the call was sent")
    return timeout


class Attempts:
    """One call's tries. A round goes through the addresses without a pause."""

    def __init__(self, replicas: int, first: int, max_retries: int, timeout: float | None) -> None:
        self.replica = first % replicas
        self._replicas = replicas
        self._max_retries = max_retries
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._failures = 0
        self._deaths = 0

    @property
    def time_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def note_progress(self) -> None:
        self._failures = self._deaths = 0

    def wait_for_next(self, error: RopewalkError, stop: threading.Event) -> bool:
        """Moves to the next address. False if the tries or the time are up, or `stop` is set."""
        self._deaths += _died_with_the_call(error)
        self._failures += 1
        rounds, tried = divmod(self._failures, self._replicas)
        if rounds > self._max_retries or self._deaths >= _MAX_DEATHS:
            return False
        pause = 0.0
        if tried == 0:
            pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(rounds - 1, 16), _LONGEST_PAUSE_SECONDS)
            pause = max(pause, error.retry_after or 0) * (1 + random.SystemRandom().random() / 4)
        if (left := self.time_left) is not None and left <= pause:
            return False
        self.replica = (self.replica + 1) % self._replicas
        return not stop.wait(pause)
