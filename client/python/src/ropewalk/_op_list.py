"""Several ops in one call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _wire
from ._op_messages import (
    KEEP_DATA,
    KEEP_HANDLE,
    KEEP_NOTHING,
    OperandWriter,
    first_device,
    typed_inputs,
    write_options,
)
from ._tensor import Tensor
from ._tensor_session import TensorSession
from ._tensor_types import Array, read_spec
from ._tracing import ModuleTrace, spec_of


@dataclass(frozen=True)
class Pending:
    """The result of an op in a list. `pending[i]` picks one of several."""

    ops: OpList
    op: int
    index: int | None = None

    def __getitem__(self, index: int) -> Pending:
        return Pending(self.ops, self.op, index)

    def __iter__(self) -> Any:
        raise TypeError("the number of results is not known yet; pick them by index")


class OpList:
    """Collects ops, and sends them together. Results that are not asked for are never stored."""

    def __init__(self, client: TensorSession, device: str | None, timeout: float | None) -> None:
        self._client = client
        self._device = device
        self._timeout = timeout
        self._request = _wire.message("ApplyRequest", device=device)
        self._writer = OperandWriter(client, timeout)
        self._functions: ModuleTrace | None = None

    def apply(self, name: str, /, *inputs: Any, **options: Any) -> Pending:
        """Like `Client.apply`. The inputs may also be earlier results of this list."""
        values = typed_inputs(name, inputs, Pending)
        op = _wire.message("Op", name=name, keep=KEEP_NOTHING)
        if callable(options.get("function")):
            if any(isinstance(value, Pending) for value in values):
                raise TypeError(f"{name} needs the types of its inputs; compile a function instead")
            self._functions = self._functions or ModuleTrace(self._client, 1, self._timeout)
            options = dict(self._functions.name_function(name, list(map(spec_of, values)), options))
        write_options(options, op)
        for value in values:
            if isinstance(value, Pending):
                op.inputs.add(result={"op": self._own(value), "index": value.index or 0})
            else:
                self._writer.write(value, op.inputs.add(), self._device or first_device(values))
        self._request.ops.append(op)
        return Pending(self, len(self._request.ops) - 1)

    def run(self, *wanted: Pending) -> Any:
        """Runs the ops, and returns a tensor for each of `wanted`: a tuple if there are several."""
        return self._run(wanted, KEEP_HANDLE)

    def numpy(self, *wanted: Pending) -> Any:
        """Like `run`, but gives arrays. Small ones come in the same call."""
        return self._run(wanted, KEEP_DATA)

    def _own(self, pending: Pending) -> int:
        if pending.ops is not self:
            raise TypeError("a pending result belongs to another list of ops")
        return pending.op

    def _run(self, wanted: tuple[Pending, ...], keep: int) -> Any:
        request = _wire.message("ApplyRequest")
        request.CopyFrom(self._request)
        if self._functions:
            request.functions.extend(self._functions.functions)
        for pending in wanted:
            request.ops[self._own(pending)].keep = keep
        request.free.extend(self._client._leases.take_dropped())
        reply = self._client._tensor_call("Apply", request, self._timeout)

        results = iter([self._read(result, keep) for result in reply.results])
        by_op = [tuple(next(results) for _ in range(count)) for count in reply.result_counts]
        values = tuple(
            one_or_tuple(request.ops[p.op].name, by_op[p.op])
            if p.index is None
            else by_op[p.op][p.index]
            for p in wanted
        )
        return values[0] if len(values) == 1 else values

    def _read(self, result: Any, keep: int) -> Tensor | Array:
        if result.handle:
            tensor = Tensor(self._client, result)
            return tensor.numpy(timeout=self._timeout) if keep == KEEP_DATA else tensor
        spec = read_spec(result.spec)
        return np.frombuffer(bytearray(result.data), spec.dtype).reshape(spec.shape)


def one_or_tuple(name: str, results: Any) -> Any:
    return results[0] if len(results) == 1 and name != "to_batched" else tuple(results)
