"""Client for Ropewalk, a gRPC server for quantized language models.

>>> with ropewalk.Client("localhost:50051") as client:
...     print(client.generate("Once upon a time", max_tokens=32).text)
"""

from importlib.metadata import version

from ._client import Client
from ._connection import Tls
from ._errors import (
    CancelledError,
    DeadlineExceededError,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    RopewalkError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from ._requests import GenerateOptions, Message
from ._results import (
    Choice,
    FinishReason,
    Generation,
    Model,
    ServerInfo,
    TokenLogprob,
    ToolCall,
    Usage,
)
from ._stream import Stream

__version__ = version("ropewalk")

__all__ = [
    "CancelledError",
    "Choice",
    "Client",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "FinishReason",
    "GenerateOptions",
    "Generation",
    "InternalError",
    "InvalidArgumentError",
    "Message",
    "Model",
    "NotFoundError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "RopewalkError",
    "ServerInfo",
    "Stream",
    "Tls",
    "TokenLogprob",
    "ToolCall",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "Usage",
]
