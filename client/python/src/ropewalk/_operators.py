"""What stored and traced tensors have in common: a shape, a type and Python's operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._tensor_session import TensorSession
from ._tensor_types import TensorSpec, is_bool, to_array, type_name

Method = Callable[["TensorLike", Any], Any]

# The ops that make a mask of two masks, for the operators that do in NumPy.
_BETWEEN_MASKS = {
    "add": "bitwise_or",
    "multiply": "bitwise_and",
    "bitwise_and": "bitwise_and",
    "bitwise_or": "bitwise_or",
    "bitwise_xor": "bitwise_xor",
}


def is_mask(value: Any) -> bool:
    """Whether NumPy would take it for booleans."""
    if isinstance(value, TensorLike):
        return value.spec.is_mask
    return np.asarray(value).dtype.kind == "b"


def _widened(mask: Any, other: Any) -> tuple[Any, Any]:
    """As in NumPy, a mask takes the other's type. Left as u8, `mask - 1` would wrap."""
    if type(other) is int:
        return mask, to_array(other)
    if getattr(other, "dtype", None) == np.int8:
        return mask.astype(np.int8) if hasattr(mask, "astype") else mask, other
    return mask, other


def _operate(client: TensorSession, name: str, a: Any, b: Any) -> Any:
    masks = is_mask(a), is_mask(b)
    if masks == (True, False):
        a, b = _widened(a, b)
    elif masks == (False, True):
        b, a = _widened(b, a)
    elif all(masks) and name == "subtract":
        raise TypeError("masks cannot be subtracted; use ^, or astype first")
    elif all(masks) and name in _BETWEEN_MASKS:
        return client.apply(_BETWEEN_MASKS[name], a, b)._as_mask()
    return client.apply(name, a, b)


def _binary(name: str) -> Method:
    return lambda self, other: _operate(self._client, name, self, other)


def _reflected(name: str) -> Method:
    return lambda self, other: _operate(self._client, name, other, self)


def _comparison(name: str) -> Method:
    return lambda self, other: self._compare(name, other)


def _matmul(client: TensorSession, a: Any, b: Any) -> Any:
    if is_mask(a) and is_mask(b):
        return _matmul(client, client.apply("as_type", a, type="s32"), b) != 0
    left, right = (x.shape if isinstance(x, TensorLike) else np.shape(x) for x in (a, b))
    if len(right) <= 2 or len(left) <= 1:
        return client.apply("dot", a, b)
    batch = np.broadcast_shapes(left[:-2], right[:-2])
    if left[:-2] != batch:
        a = client.apply("broadcast", a, shape=batch + left[-2:])
    if right[:-2] != batch:
        b = client.apply("broadcast", b, shape=batch + right[-2:])
    axes = list(range(len(batch)))
    return client.apply(
        "dot", a, b, contract_axes1=[-1], contract_axes2=[-2], batch_axes1=axes, batch_axes2=axes
    )


class TensorLike:
    """Operators call the ops of the same meaning, so `//` truncates and `%` keeps the left sign.

    Comparisons give masks, which act as NumPy's booleans do.
    """

    __slots__ = ("_client", "_spec")
    _client: TensorSession
    _spec: TensorSpec | None
    # Makes `array + tensor` call our operator.
    __array_ufunc__ = None

    @property
    def spec(self) -> TensorSpec:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def type(self) -> str:
        """The server's name for the element type, such as "f32"."""
        return self.spec.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> Any:
        return self.transpose()

    def transpose(self, *axes: Any) -> Any:
        result = self._client.apply("transpose", self, axes=_unpack(axes) or None)
        return result._as_mask(self.spec.is_mask)

    def reshape(self, *shape: Any) -> Any:
        """One size may be -1 or "auto"."""
        sizes = ["auto" if size == -1 else size for size in _unpack(shape)]
        return self._client.apply("reshape", self, shape=sizes)._as_mask(self.spec.is_mask)

    def astype(self, dtype: DTypeLike) -> Any:
        if is_bool(dtype):
            return self != 0
        return self._client.apply("as_type", self, type=type_name(dtype))

    def _as_mask(self, is_mask: bool = True) -> Any:
        """Marks a new result, which no one else has seen."""
        if is_mask:
            self._spec = TensorSpec(self.shape, bool)
        return self

    def _compare(self, name: str, other: Any) -> Any:
        return self._client.apply(name, self, other)._as_mask()

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("quotient"), _reflected("quotient")
    __mod__, __rmod__ = _binary("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if other is None else self._compare("equal", other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if other is None else self._compare("not_equal", other)

    def __hash__(self) -> int:
        return id(self)

    def __matmul__(self, other: Any) -> Any:
        return _matmul(self._client, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _matmul(self._client, other, self)

    def __neg__(self) -> Any:
        if self.spec.is_mask:
            raise TypeError("a mask cannot be negated; use ~, or astype first")
        return self._client.apply("negate", self)

    def __abs__(self) -> Any:
        return self._client.apply("abs", self)._as_mask(self.spec.is_mask)

    def __invert__(self) -> Any:
        return self == 0 if self.spec.is_mask else self._client.apply("bitwise_not", self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """Takes integers, slices, None, one `...` and one mask, as NumPy does."""
        parts = index if isinstance(index, tuple) else (index,)
        masks = [at for at, part in enumerate(parts) if is_mask(part)]
        if len(masks) > 1:
            raise IndexError("cannot index with several masks; join them, or index twice")
        result = self._where(parts, masks[0]) if masks else self._slice(parts)
        return result._as_mask(self.spec.is_mask)

    def _where(self, parts: tuple[Any, ...], at: int) -> Any:
        """`parts[at]` is a mask. It is downloaded, since the result's shape depends on it."""
        mask = np.asarray(parts[at])
        whole = (*parts[:at], *[slice(None)] * mask.ndim, *parts[at + 1 :])
        rest = self._slice(whole)
        if any(part is ... for part in parts[:at]):
            axis = rest.ndim - mask.ndim - sum(map(_makes_axis, parts[at + 1 :]))
        else:
            axis = sum(map(_makes_axis, parts[:at]))
        before, after = rest.shape[:axis], rest.shape[axis + mask.ndim :]
        if (covered := rest.shape[axis : axis + mask.ndim]) != mask.shape:
            raise IndexError(f"a mask of shape {mask.shape} cannot index axes of sizes {covered}")
        positions = np.flatnonzero(mask)
        if 0 in (shape := (*before, len(positions), *after)):
            result = self._client.apply("constant", shape=shape, type=self.type, scalar=0)
        else:
            flat = rest.reshape(*before, mask.size, *after)
            result = self._client.apply("take", flat, positions, axis=axis)
        # NumPy puts the mask's axis first when an integer stands apart from the mask.
        picking = [i for i, part in enumerate(parts) if not _makes_axis(part) and part is not ...]
        if picking[-1] - picking[0] < len(picking):
            return result
        return result.transpose(axis, *(i for i in range(result.ndim) if i != axis))

    def _slice(self, parts: tuple[Any, ...]) -> Any:
        ranges, shape = _read_index(parts, self.shape)
        if 0 in shape:
            return self._client.apply("constant", shape=shape, type=self.type, scalar=0)
        result = self._client.apply(
            "slice",
            self,
            start_indices=[min(r[0], r[-1]) for r in ranges],
            lengths=[abs(r[-1] - r[0]) + 1 for r in ranges],
            strides=[abs(r.step) for r in ranges],
        )
        if backwards := [axis for axis, r in enumerate(ranges) if r.step < 0]:
            result = self._client.apply("reverse", result, axes=backwards)
        return result if list(result.shape) == shape else result.reshape(shape)


def _makes_axis(part: Any) -> bool:
    return part is None or isinstance(part, slice)


def _unpack(values: tuple[Any, ...]) -> list[Any]:
    """Lets a method take both (2, 3) and ((2, 3))."""
    return list(values[0] if len(values) == 1 and isinstance(values[0], tuple | list) else values)


def _read_index(index: Sequence[Any], sizes: Sequence[int]) -> tuple[list[range], list[int]]:
    """The positions taken from each axis, and the result's shape."""
    parts = list(index)
    named = sum(part is not None and part is not ... for part in parts)
    if named > len(sizes):
        raise IndexError(f"{named} indices for a tensor of rank {len(sizes)}")
    at = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    parts[at : at + 1] = [slice(None)] * (len(sizes) - named)

    ranges: list[range] = []
    shape: list[int] = []
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        if not isinstance(part, slice | int | np.integer):
            raise IndexError(f"cannot index with {type(part).__name__}; use take or gather")
        size = sizes[len(ranges)]
        if isinstance(part, slice):
            ranges.append(range(size)[part])
            shape.append(len(ranges[-1]))
        elif -size <= (position := operator.index(part)) < size:
            ranges.append(range(position % size, position % size + 1))
        else:
            raise IndexError(f"index {position} is outside axis {len(ranges)}, of size {size}")
    return ranges, shape
