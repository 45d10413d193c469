"""A tensor that lives on the server."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._operators import TensorLike
from ._tensor_types import Array, TensorSpec, read_spec

if TYPE_CHECKING:
    from ._tensor_client import TensorMethods


class Tensor(TensorLike):
    """Never changes. It is freed when it is garbage collected, or when its client closes."""

    __slots__ = ("__weakref__", "_message", "handle")

    def __init__(self, client: TensorMethods, message: Any) -> None:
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
        return self._client._download(self, timeout)

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self.numpy().item()

    def to(self, device: str, *, move: bool = False, timeout: float | None = None) -> Tensor:
        """A copy on `device`. With `move`, this tensor is freed."""
        copy = self._client._transfer(self, device, move, timeout)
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
