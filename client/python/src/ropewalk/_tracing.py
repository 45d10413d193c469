"""Turns a Python function into a module, by running it on tensors that hold no elements."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from . import _wire
from ._errors import InvalidArgumentError
from ._op_messages import OperandWriter, typed_inputs, write_options
from ._operators import TensorLike, is_mask
from ._tensor_session import TensorSession
from ._tensor_types import TensorSpec, read_spec, to_array, write_spec

PythonFunction = Callable[..., Any]

ACTIVE: ContextVar[FunctionTrace | None] = ContextVar("ropewalk_trace", default=None)


class Traced(TensorLike):
    """Stands for a value of the function that is being traced."""

    __slots__ = ("_operand", "_trace")
    _spec: TensorSpec

    def __init__(self, trace: FunctionTrace, spec: TensorSpec, **operand: Any) -> None:
        self._client = trace.module.client
        self._trace = trace
        self._spec = spec
        self._operand = _wire.message("Operand", **operand)

    @property
    def spec(self) -> TensorSpec:
        return self._spec

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a traced tensor has no elements yet; use ops on it, not NumPy")

    def __bool__(self) -> bool:
        raise TypeError("a traced tensor has no elements yet; use the op select, not `if`")

    def __repr__(self) -> str:
        return f"<traced {self._spec}>"


def spec_of(value: Any) -> TensorSpec:
    if isinstance(value, TensorSpec):
        return value
    if isinstance(value, TensorLike):
        return value.spec
    array = value if isinstance(value, np.ndarray) else to_array(value)
    return TensorSpec(array.shape, bool if is_mask(value) else array.dtype)


class ModuleTrace:
    """Collects functions. The server's own rules give each op's shape and type."""

    def __init__(self, client: TensorSession, num_replicas: int, timeout: float | None) -> None:
        self.client = client
        self.functions: list[Any] = []
        self.writer = OperandWriter(client, timeout)
        self._num_replicas = num_replicas
        self._timeout = timeout
        self._private: dict[tuple[PythonFunction, tuple[TensorSpec, ...]], FunctionTrace] = {}
        self._open: list[PythonFunction] = []
        self._names = {"main"}

    def add(self, name: str, body: PythonFunction, specs: Sequence[TensorSpec]) -> FunctionTrace:
        trace = FunctionTrace(self, name)
        token = ACTIVE.set(trace)
        try:
            trace.finish(body(*map(trace.argument, specs)))
        finally:
            ACTIVE.reset(token)
            del trace.module  # a cycle would delay the freeing of tensors
        self.functions.append(trace.message)
        return trace

    def private(self, body: PythonFunction, specs: Sequence[TensorSpec]) -> FunctionTrace:
        """Traces `body` once for each list of specs."""
        key = (body, tuple(specs))
        if key not in self._private:
            name = stem = re.sub(r"\W", "", getattr(body, "__name__", ""), flags=re.A)[:48] or "f"
            if body in self._open:
                raise InvalidArgumentError(f"{stem} calls itself, which a module may not do")
            if name in self._names:
                name = f"{stem}.{len(self._names)}"
            self._names.add(name)
            self._open.append(body)
            try:
                self._private[key] = self.add(name, body, specs)
            finally:
                self._open.pop()
        return self._private[key]

    def name_function(
        self, name: str, specs: Sequence[TensorSpec], options: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Replaces the Python function that map, reduce or window_reduce was given by its name."""
        if not callable(body := options.get("function")):
            return options
        scalars = [TensorSpec((), spec.type) for spec in specs]
        if name != "map" and len(scalars) == 2:
            scalars = self.infer("add", scalars, {}) * 2
        return {**options, "function": self.private(body, scalars).message.name}

    def infer(
        self, name: str, specs: Sequence[TensorSpec], options: Mapping[str, Any]
    ) -> list[TensorSpec]:
        request = _wire.message("InferRequest", num_replicas=self._num_replicas)
        request.op.name = name
        write_options(options, request.op)
        for index, spec in enumerate(specs):
            request.op.inputs.add(argument=index)
            write_spec(spec, request.arguments.add())
        for f in self.functions:
            if f.name == options.get("function"):
                request.functions.add(
                    name=f.name, arguments=f.arguments, result_specs=f.result_specs
                )
        reply = self.client._tensor_call("Infer", request, self._timeout)
        return [read_spec(spec) for spec in reply.results]


class FunctionTrace:
    def __init__(self, module: ModuleTrace, name: str) -> None:
        self.module = module
        self.message = _wire.message("Function", name=name)
        self.result_specs: list[TensorSpec] = []
        self.returns_tuple = False

    def argument(self, spec: TensorSpec) -> Traced:
        write_spec(spec, self.message.arguments.add())
        return Traced(self, spec, argument=len(self.message.arguments) - 1)

    def apply(self, name: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> list[Traced]:
        values = typed_inputs(name, inputs)
        specs = [spec_of(value) for value in values]
        options = self.module.name_function(name, specs, options)
        return self._record(name, values, options, self.module.infer(name, specs, options))

    def call(self, body: PythonFunction, arguments: Sequence[Any]) -> Any:
        values = typed_inputs("call", arguments)
        callee = self.module.private(body, [spec_of(value) for value in values])
        options = {"function": callee.message.name}
        results = self._record("call", values, options, callee.result_specs)
        return tuple(results) if callee.returns_tuple else results[0]

    def finish(self, returned: Any) -> None:
        if returned is None:
            raise TypeError(f"the traced function {self.message.name} returned None")
        self.returns_tuple = isinstance(returned, tuple | list)
        for value in returned if self.returns_tuple else [returned]:
            result = value if isinstance(value, TensorLike) else to_array(value)
            self._write(result, self.message.results.add())
            self.result_specs.append(spec_of(value))
            write_spec(self.result_specs[-1], self.message.result_specs.add())

    def _record(
        self, name: str, inputs: list[Any], options: Mapping[str, Any], specs: list[TensorSpec]
    ) -> list[Traced]:
        op = _wire.message("Op", name=name)
        write_options(options, op)
        for value in inputs:
            self._write(value, op.inputs.add())
        at = len(self.message.ops)
        self.message.ops.append(op)
        return [Traced(self, spec, result={"op": at, "index": i}) for i, spec in enumerate(specs)]

    def _write(self, value: Any, operand: Any) -> None:
        if not isinstance(value, Traced):
            self.module.writer.write(value, operand)
        elif value._trace is self:
            operand.CopyFrom(value._operand)
        else:
            raise TypeError(
                f"{self.message.name} uses {value!r} of another function; pass it as an argument"
            )


def function(body: PythonFunction) -> PythonFunction:
    """A decorator. In a trace, `body` becomes a private function; elsewhere it just runs."""

    @functools.wraps(body)
    def call(*arguments: Any) -> Any:
        trace = ACTIVE.get()
        return body(*arguments) if trace is None else trace.call(body, arguments)

    return call
