"""Channels to the replicas, and what every call to them shares."""

from __future__ import annotations

import itertools
import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from . import _wire
from ._errors import CancelledError, InvalidArgumentError, RopewalkError, from_rpc_error
from ._retries import Attempts, is_transient, unexpired

_CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.max_receive_message_length": -1,
    # gRPC's own backoff grows to two minutes, long after a restarted server is back.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # A machine that loses power closes no connection, so open calls ask if it is still there.
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
}

Metadata = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. Without `ca`, gRPC's public authorities are trusted."""

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None  # with `key`, for mutual TLS
    key: str | os.PathLike[str] | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.cert is None) != (self.key is None):
            raise InvalidArgumentError("cert and key go together")
        paths = (self.ca, self.key, self.cert)
        ca, key, cert = (None if path is None else Path(path).read_bytes() for path in paths)
        return grpc.ssl_channel_credentials(ca, key, cert)


def _split(address: str | Sequence[str]) -> list[str]:
    if isinstance(address, str):
        # gRPC reads the commas in these itself.
        address = [address] if address.startswith(("ipv4:", "ipv6:")) else address.split(",")
    if addresses := [one.strip() for one in address if one.strip()]:
        return addresses
    raise InvalidArgumentError("address is empty")


def _authorization(api_key: str | None) -> Metadata:
    key = (os.environ.get("ROPEWALK_API_KEY", "") if api_key is None else api_key).strip()
    if not re.fullmatch("[!-~]*", key):
        raise InvalidArgumentError("the API key must be ASCII, without spaces")
    return (("authorization", f"Bearer {key}"),) if key else ()


class Connection:
    """The base of `Client` and of the classes that give it its calls."""

    def __init__(
        self,
        address: str | Sequence[str] = "localhost:50051",
        *,
        timeout: float | None = None,
        api_key: str | None = None,
        tls: Tls | bool = False,
        max_retries: int = 5,
        credentials: grpc.ChannelCredentials | None = None,
        channel_options: Mapping[str, int | str] | None = None,
    ) -> None:
        addresses = _split(address)
        self.address = ",".join(addresses)
        self.timeout = timeout
        self.max_retries = max_retries
        self._metadata = _authorization(api_key)
        if tls:
            if credentials is not None:
                raise TypeError("give tls or credentials, not both")
            credentials = (tls if isinstance(tls, Tls) else Tls()).credentials()

        def open_channel(target: str, policy: str) -> grpc.Channel:
            options = {**_CHANNEL_OPTIONS, "grpc.lb_policy_name": policy, **(channel_options or {})}
            if credentials is None:
                return grpc.insecure_channel(target, list(options.items()))
            return grpc.secure_channel(target, credentials, list(options.items()))

        # A channel connects at its first call. The last one stays with one server.
        self._channels = [open_channel(one, "round_robin") for one in addresses]
        self._channels.append(open_channel(addresses[0], "pick_first"))
        self._replicas = len(addresses)
        self._turns = itertools.count(int.from_bytes(os.urandom(2), "big"))
        self._methods: dict[tuple[int, str, str], Any] = {}
        self._closed = threading.Event()

    def close(self) -> None:
        """Closes the connections, and cancels the calls that are still running."""
        self._on_close()
        self._closed.set()
        for channel in self._channels:
            channel.close()

    def _on_close(self) -> None:
        """Runs while calls can still be made."""

    def _method(self, replica: int, service: str, method: str) -> Any:
        if self._closed.is_set():
            raise CancelledError("the client is closed")
        key = (replica, service, method)
        if key not in self._methods:
            self._methods[key] = _wire.method(self._channels[replica], service, method)
        return self._methods[key]

    def _pinned(self, service: str, method: str) -> Any:
        """gRPC's callable for an RPC that must always reach the same server."""
        return self._method(self._replicas, service, method)

    def _error(self, error: grpc.RpcError) -> RopewalkError:
        return from_rpc_error(error, self.address)

    def _attempts(self, timeout: float | None, max_retries: int | None = None) -> Attempts:
        return Attempts(
            self._replicas,
            next(self._turns),
            self.max_retries if max_retries is None else max_retries,
            self.timeout if timeout is None else timeout,
        )

    def _metadata_with(self, extra: Mapping[str, str] | None) -> Metadata:
        return self._metadata + tuple((name.lower(), text) for name, text in (extra or {}).items())

    def _call(
        self,
        service: str,
        method: str,
        request: Any,
        timeout: float | None,
        *,
        metadata: Mapping[str, str] | None = None,
        max_retries: int | None = None,
    ) -> Any:
        """Makes a unary call that any replica may answer, and that may safely run twice."""
        attempts, headers = self._attempts(timeout, max_retries), self._metadata_with(metadata)
        while True:
            call = self._method(attempts.replica, service, method)
            try:
                return call(request, timeout=unexpired(attempts.time_left), metadata=headers)
            except grpc.RpcError as failure:
                error = self._error(failure)
            if not (is_transient(error) and attempts.wait_for_next(error, self._closed)):
                raise error

    def _call_each(
        self, service: str, method: str, request: Any, timeout: float | None
    ) -> list[Any]:
        """Makes a unary call at each address in turn, and stops at the first error."""
        attempts = self._attempts(timeout)
        calls = [self._method(replica, service, method) for replica in range(self._replicas)]
        try:
            return [
                c(request, timeout=unexpired(attempts.time_left), metadata=self._metadata)
                for c in calls
            ]
        except grpc.RpcError as failure:
            raise self._error(failure) from None
