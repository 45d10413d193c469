"""Writes ops, their inputs and their options into the API's messages."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import InvalidArgumentError
from ._operators import TensorLike
from ._tensor import Tensor, upload
from ._tensor_session import TensorSession
from ._tensor_types import DTYPES, Array, is_number, to_array, type_name

KEEP_NOTHING, KEEP_HANDLE, KEEP_DATA = 1, 2, 3

# Arrays travel in the request up to these sizes. Others are uploaded first.
_INLINE_ARRAY_BYTES = 1 << 20
_INLINE_REQUEST_BYTES = 3 << 20

# The input of each op that holds indices or a predicate, and so has a type of its own.
_APART = {
    "embedding": 0,
    "gather": 1,
    "indexed_add": 1,
    "indexed_put": 1,
    "select": 0,
    "take": 1,
    "take_along_axis": 1,
}


def typed_inputs(name: str, inputs: Sequence[Any], pending: Any = ()) -> list[Any]:
    """Makes arrays of all but tensors and `pending` types. Numbers follow the other inputs."""
    values = [
        x if isinstance(x, (TensorLike, pending)) or is_number(x) else to_array(x) for x in inputs
    ]
    apart = _APART.get(name)
    peers = (x for i, x in enumerate(values) if i != apart and hasattr(x, "dtype"))
    beside = next((type_name(x.dtype) for x in peers), None)
    return [
        to_array(x, beside=None if i == apart else beside) if is_number(x) else x
        for i, x in enumerate(values)
    ]


class OperandWriter:
    """Serves one request, and keeps the tensors that it names alive until it is dropped."""

    def __init__(self, client: TensorSession, timeout: float | None = None) -> None:
        self._client = client
        self._timeout = timeout
        self._inline_bytes = 0
        self._tensors: list[Tensor] = []

    def write(self, value: Tensor | Array, operand: Any, device: str | None = None) -> None:
        """`device` is where an array goes if it is too large for the request."""
        if isinstance(value, np.ndarray):
            room = min(_INLINE_ARRAY_BYTES, _INLINE_REQUEST_BYTES - self._inline_bytes)
            if value.nbytes <= room:
                self._inline_bytes += value.nbytes
                operand.data.spec.type = type_name(value.dtype)
                operand.data.spec.shape.extend(value.shape)
                operand.data.data = value.tobytes()
                return
            value = upload(self._client, value, None, device, self._timeout)
        if not isinstance(value, Tensor):
            raise TypeError(f"{value!r} was used outside the function that it was traced in")
        self._tensors.append(value)
        operand.handle = value.handle


def first_device(inputs: Iterable[Any]) -> str | None:
    return next((x.device for x in inputs if isinstance(x, Tensor)), None)


def write_options(options: Mapping[str, Any], op: Any) -> None:
    """Options that are None stay unset."""
    for name, value in options.items():
        if value is None:
            continue
        if name == "type" and not isinstance(value, str):
            value = type_name(value)
        try:
            _write_value(value, op.options[name])
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"{op.name}: option {name}: {error}") from None


def _write_value(value: Any, message: Any) -> None:
    if isinstance(value, np.ndarray | np.generic):
        value = (value.astype(np.float32) if value.dtype == DTYPES["bf16"] else value).tolist()
    if isinstance(value, bool):
        message.flag = value
    elif isinstance(value, int):
        setattr(message, "integer" if value < 1 << 63 else "unsigned_integer", value)
    elif isinstance(value, str):
        message.text = value
    elif isinstance(value, numbers.Real):
        message.real = float(value)
    elif isinstance(value, complex):
        _write_value([value.real, value.imag], message)
    elif isinstance(value, list | tuple | range):
        message.list.SetInParent()
        for item in value:
            _write_value(item, message.list.values.add())
    else:
        raise TypeError(f"it must be a number, a string or a list, not {type(value).__name__}")
