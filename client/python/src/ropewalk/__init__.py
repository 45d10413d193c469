"""Client for Ropewalk, a gRPC server for quantized language models.

>>> with ropewalk.Client("localhost:50051") as client:
...     print(client.generate("Once upon a time", max_tokens=32).text)
"""

from importlib.metadata import version

from ._client import Client
from ._connection import Tls
from ._embeddings import Embeddings, RankedDocument, Ranking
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
from ._module import Executable, Module, Placement
from ._op_list import OpList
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
from ._tensor import Tensor
from ._tensor_client import Device
from ._tensor_types import TensorSpec
from ._tracing import function
from ._verify import Verdict

__version__ = version("ropewalk")

__all__ = [
    "CancelledError",
    "Choice",
    "Client",
    "DeadlineExceededError",
    "Device",
    "Embeddings",
    "Executable",
    "FailedPreconditionError",
    "FinishReason",
    "GenerateOptions",
    "Generation",
    "InternalError",
    "InvalidArgumentError",
    "Message",
    "Model",
    "Module",
    "NotFoundError",
    "OpList",
    "PermissionDeniedError",
    "Placement",
    "RankedDocument",
    "Ranking",
    "ResourceExhaustedError",
    "RopewalkError",
    "ServerInfo",
    "Stream",
    "Tensor",
    "TensorSpec",
    "Tls",
    "TokenLogprob",
    "ToolCall",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "Usage",
    "Verdict",
    "function",
]
