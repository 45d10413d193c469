"""Element types and shapes, and their NumPy forms."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidArgumentError

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    **{f"u{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"c{8 * size}": np.dtype(f"<c{size}") for size in (8, 16)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()} | {np.dtype(bool): "u8"}


def type_name(dtype: DTypeLike) -> str:
    """The server's name for a type. Its own names come first: "u8" has 8 bits, unlike NumPy's."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        given = np.dtype(dtype)
        return _NAMES[given if given.isnative else given.newbyteorder()]
    except (KeyError, TypeError):
        raise InvalidArgumentError(
            f"{dtype} is not an element type; the types are {', '.join(DTYPES)}"
        ) from None


def is_bool(dtype: DTypeLike) -> bool:
    return type_name(dtype) == "u8" and dtype != "u8" and np.dtype(dtype).kind == "b"


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A shape and an element type, such as `TensorSpec((2, 3), "f32")`.

    The type `bool` makes it a mask's, which to the server is u8 of zeros and ones.
    """

    shape: tuple[int, ...]
    type: str
    packed: str  # the format of a model's weight, such as "q8_0"; empty for any other tensor
    is_mask: bool

    def __init__(self, shape: Iterable[int], type: DTypeLike = "f32", packed: str = "") -> None:
        object.__setattr__(self, "packed", packed)
        object.__setattr__(self, "shape", tuple(map(operator.index, shape)))
        object.__setattr__(self, "type", type_name(type))
        object.__setattr__(self, "is_mask", is_bool(type))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool) if self.is_mask else DTYPES[self.type]

    def __str__(self) -> str:
        return f"{self.packed or self.type}{list(self.shape)}"


def read_spec(message: Any) -> TensorSpec:
    return TensorSpec(message.shape, message.type, message.packed)


def write_spec(spec: TensorSpec, message: Any) -> None:
    message.type = spec.type
    message.packed = spec.packed
    message.shape.extend(spec.shape)


def is_number(value: object) -> bool:
    """Whether it is one of Python's own numbers, which have no element type."""
    return type(value) in (bool, int, float, complex)


def _type_for_number(value: complex, beside: str | None) -> str:
    kind = beside[0] if beside else ""
    if isinstance(value, complex):
        return "c128" if beside in ("c128", "f64") else "c64"
    if beside and kind in "bfc":
        return beside
    if isinstance(value, float):
        return "f32"
    if isinstance(value, bool):
        return beside or "u8"
    for name in (beside or "s32", "s32", "s64", "u64"):
        limits = np.iinfo(DTYPES[name])
        if limits.min <= int(value.real) <= limits.max:
            return name
    raise InvalidArgumentError(f"{value} does not fit in 64 bits")


def to_array(value: Any, dtype: DTypeLike | None = None, beside: str | None = None) -> Array:
    """A row-major array of one of the server's types.

    A Python number takes the type `beside` if that can hold it, and is otherwise s32, f32 or c64.
    """
    if dtype is None and is_number(value):
        dtype = _type_for_number(value, beside)
    if dtype is None:
        value = np.asarray(value)
        dtype = value.dtype
    elif is_bool(dtype):
        value = np.asarray(value, bool)
    return np.asarray(value, DTYPES[type_name(dtype)], order="C")


def bytes_of(array: Array) -> NDArray[np.uint8]:
    """A view of a row-major array's memory."""
    return array.reshape(-1).view(np.uint8)
