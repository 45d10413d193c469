"""A tensor that lives on the server."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np
from numpy.typing import DTypeLike

from . import _wire
from ._errors import InternalError
from ._operators import TensorLike, is_mask
from ._tensor_session import TensorSession
from ._tensor_types import Array, TensorSpec, bytes_of, is_bool, read_spec, to_array, type_name

_CHUNK_BYTES = 1 << 20


class Tensor(TensorLike):
    """Never changes. It is freed when it is garbage collected, or when its client closes."""

    __slots__ = ("__weakref__", "_message", "handle")

    def __init__(self, client: TensorSession, message: Any) -> None:
        self._client = client
        self._message = message
        self._spec = None
        self.handle: str = message.handle
        client._leases.hold(self.handle)

    @property
    def spec(self) -> TensorSpec:
        if self._spec is None:
            self._spec = read_spec(self._message.spec)
        return self._spec

    @property
    def device(self) -> str:
        """Such as "cpu:0"."""
        return str(self._message.device)

    def numpy(self, *, timeout: float | None = None) -> Array:
        """Downloads the elements."""
        array = np.empty(self.shape, self.dtype)
        data, at = bytes_of(array), 0
        try:
            for chunk in self._client._tensor_call(
                "Get", _wire.message("GetRequest", handle=self.handle), timeout
            ):
                piece = np.frombuffer(chunk.data, np.uint8)
                data[at : at + len(piece)] = piece
                at += len(piece)
        except grpc.RpcError as error:
            raise self._client._error(error) from None
        if at != len(data):
            raise InternalError(f"the server sent {at} of the {len(data)} bytes of {self.spec}")
        return array

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self.numpy().item()

    def to(self, device: str, *, move: bool = False, timeout: float | None = None) -> Tensor:
        """A copy on `device`. With `move`, this tensor is freed."""
        request = _wire.message(
            "TransferRequest", handle=self.handle, device=device, free_source=move
        )
        self._client._leases.flush(timeout)
        reply = self._client._tensor_call("Transfer", request, timeout)
        copy = Tensor(self._client, reply.tensor)
        copy._as_mask(self.spec.is_mask)
        return copy

    def free(self) -> None:
        """Frees the tensor now. Using it afterwards raises `NotFoundError`."""
        self._client._free(self.handle)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor on the server cannot be read without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"{self.spec} has no single truth value; apply all or any")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    # Two objects with one handle would free it under each other.
    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, _: object) -> Tensor:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a Tensor cannot be pickled; pickle its numpy()")

    def __repr__(self) -> str:
        return f"<ropewalk.Tensor {self.spec} on {self.device}>"

    def __del__(self) -> None:
        self._client._leases.drop(self.handle)


def upload(
    client: TensorSession,
    array: Any,
    dtype: DTypeLike | None,
    device: str | None,
    timeout: float | None,
) -> Tensor:
    values = to_array(array, dtype)
    data = bytes_of(values)
    spec = {"type": type_name(values.dtype), "shape": values.shape}
    first = _wire.message("PutRequest", spec=spec, device=device)
    first.data = data[:_CHUNK_BYTES].tobytes()

    def chunks() -> Iterator[Any]:
        yield first
        for at in range(_CHUNK_BYTES, len(data), _CHUNK_BYTES):
            yield type(first)(data=data[at : at + _CHUNK_BYTES].tobytes())

    client._leases.flush(timeout)
    stored = Tensor(client, client._tensor_call("Put", chunks(), timeout).tensor)
    stored._as_mask(is_mask(array) if dtype is None else is_bool(dtype))
    return stored
