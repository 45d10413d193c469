"""One exception type for each gRPC status that the server uses."""

from __future__ import annotations

from typing import Any

import grpc


class RopewalkError(Exception):
    """A failed call. `code` is its gRPC status and `message` says what went wrong."""

    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN
    request_id: str | None = None  # as in the server's log; None if the server did not answer
    retry_after: float | None = None  # seconds; set if the server is only too busy for now

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class CancelledError(RopewalkError):
    """The call was cancelled, for instance by closing its client."""

    code = grpc.StatusCode.CANCELLED


class InvalidArgumentError(RopewalkError, ValueError):
    """The request is wrong, and sending it again will not help."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class DeadlineExceededError(RopewalkError, TimeoutError):
    """The timeout passed."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class NotFoundError(RopewalkError):
    """The server has nothing of that name."""

    code = grpc.StatusCode.NOT_FOUND


class PermissionDeniedError(RopewalkError):
    """The caller may not do this."""

    code = grpc.StatusCode.PERMISSION_DENIED


class ResourceExhaustedError(RopewalkError):
    """The queue is full, or a size limit was passed."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class FailedPreconditionError(RopewalkError):
    """This server cannot take the request, for instance because its fingerprint differs."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class UnimplementedError(RopewalkError):
    """The server does not support this."""

    code = grpc.StatusCode.UNIMPLEMENTED


class InternalError(RopewalkError):
    """The server failed."""

    code = grpc.StatusCode.INTERNAL


class UnavailableError(RopewalkError, ConnectionError):
    """The server is not there, still loading, or shutting down."""

    code = grpc.StatusCode.UNAVAILABLE


class UnauthenticatedError(RopewalkError):
    """The call lacks valid credentials."""

    code = grpc.StatusCode.UNAUTHENTICATED


_BY_CODE = {cls.code: cls for cls in RopewalkError.__subclasses__()}


def from_rpc_error(error: Any, address: str) -> RopewalkError:
    code, message = error.code(), error.details() or error.code().name
    if code == grpc.StatusCode.UNAVAILABLE:
        message = f"the server at {address} is unavailable: {message}"
    result = _BY_CODE.get(code, RopewalkError)(message)
    result.code = code
    trailers = dict(error.trailing_metadata() or ())
    result.request_id = trailers.get("x-request-id")
    if (wait := trailers.get("grpc-retry-pushback-ms", "")).isdecimal():
        result.retry_after = int(wait) / 1000
    return result
