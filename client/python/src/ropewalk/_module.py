"""Modules, and the executables that they compile to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _wire
from ._op_messages import OperandWriter
from ._operators import TensorLike
from ._tensor import Tensor
from ._tensor_session import TensorSession
from ._tensor_types import TensorSpec, is_number, read_spec, to_array
from ._tracing import ModuleTrace, PythonFunction


class Module:
    """A traced function. It keeps the stored tensors that the function used from being freed."""

    def __init__(
        self, trace: ModuleTrace, body: PythonFunction, specs: Sequence[TensorSpec]
    ) -> None:
        main = trace.add("main", body, specs)
        self.message = _wire.message("Module", functions=trace.functions)
        self.arguments = tuple(specs)
        self.results = tuple(main.result_specs)
        self._returns_tuple = main.returns_tuple
        self._operands = trace.writer

    def __repr__(self) -> str:
        return f"<ropewalk.Module {_signature(self.arguments, self.results)}>"


@dataclass(frozen=True)
class Placement:
    """One device's part in an executable. `resident_bytes` counts the weights that it holds."""

    replica: int
    partition: int
    device: str
    resident_bytes: int


class Executable:
    """A compiled module. Call it like the function that it came from.

    It is freed when it is garbage collected, or when its client closes.
    """

    def __init__(self, client: TensorSession, reply: Any, module: Module) -> None:
        self._client = client
        self.handle: str = reply.handle
        client._leases.hold(self.handle)
        self._returns_tuple = module._returns_tuple
        self.arguments = tuple(map(read_spec, reply.arguments))
        self.results = tuple(map(read_spec, reply.results))
        self._masks = [index for index, spec in enumerate(module.results) if spec.is_mask]
        self.device_id: int = reply.device_id
        self.num_replicas: int = reply.num_replicas
        self.num_partitions: int = reply.num_partitions
        self.placements = tuple(
            Placement(p.replica, p.partition, p.device, p.resident_bytes) for p in reply.placements
        )
        self.buffer_bytes: int = reply.buffer_bytes
        self.cached: bool = reply.cached
        self.source_text: str = reply.source_text
        self.compiled_text: str = reply.compiled_text

    def __call__(self, *arguments: Any, timeout: float | None = None) -> Any:
        return self.run_replicas([arguments], timeout=timeout)[0]

    def run_replicas(
        self, arguments: Sequence[Sequence[Any]], *, timeout: float | None = None
    ) -> list[Any]:
        """Takes a list of arguments for each replica, and returns each replica's result."""
        request = _wire.message("ExecuteRequest", handle=self.handle)
        devices = [p.device for p in self.placements if p.partition == 0]
        replicas = execute(self._client, request, arguments, self.arguments, devices, timeout)
        for results in replicas:
            for index in self._masks:
                results[index]._as_mask()
        return [results if self._returns_tuple else results[0] for results in replicas]

    def free(self) -> None:
        """Frees the executable now. A name that it was given still works."""
        self._client._free(self.handle)

    def __copy__(self) -> Executable:
        return self

    def __deepcopy__(self, _: object) -> Executable:
        return self

    def __repr__(self) -> str:
        return f"<ropewalk.Executable {_signature(self.arguments, self.results)}>"

    def __del__(self) -> None:
        self._client._leases.drop(self.handle)


def execute(
    client: TensorSession,
    request: Any,
    replicas: Sequence[Sequence[Any]],
    specs: Sequence[TensorSpec],
    devices: Sequence[str],
    timeout: float | None,
) -> list[tuple[Tensor, ...]]:
    """`specs` and `devices` may be empty. Numbers and lists take the type that `specs` gives."""
    writer = OperandWriter(client, timeout)
    for replica, arguments in enumerate(replicas):
        operands = request.replicas.add().arguments
        for index, value in enumerate(arguments):
            if not isinstance(value, TensorLike):
                untyped = (is_number(value) or isinstance(value, list)) and index < len(specs)
                value = to_array(value, specs[index].type if untyped else None)
            writer.write(value, operands.add(), devices[replica] if devices[replica:] else None)
    request.free.extend(client._leases.take_dropped())
    reply = client._tensor_call("Execute", request, timeout)
    return [tuple(Tensor(client, r) for r in replica.results) for replica in reply.replicas]


def _signature(arguments: Sequence[TensorSpec], results: Sequence[TensorSpec]) -> str:
    return f"({', '.join(map(str, arguments))}) -> ({', '.join(map(str, results))})"
