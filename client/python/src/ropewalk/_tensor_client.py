"""The client's calls for tensors and modules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from . import _wire
from ._module import Executable, Module, execute
from ._op_list import OpList, one_or_tuple
from ._op_messages import OperandWriter, first_device, typed_inputs, write_options
from ._tensor import Tensor, upload
from ._tensor_session import TensorSession
from ._tracing import ACTIVE, ModuleTrace, PythonFunction, spec_of

_ApplyRequest = type(_wire.message("ApplyRequest"))


@dataclass(frozen=True)
class Device:
    """`id` is for `compile`, and `name` for everything else."""

    id: int
    name: str
    description: str
    quota_bytes: int
    used_bytes: int
    is_default: bool


class TensorMethods(TensorSession):
    def tensor(
        self,
        array: Any,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
        timeout: float | None = None,
    ) -> Tensor:
        """Uploads anything that NumPy makes an array of. Booleans become a mask."""
        return upload(self, array, dtype, device, timeout)

    def weight(
        self, name: str, *, model: str | None = None, timeout: float | None = None
    ) -> Tensor:
        """A loaded model's matrix, by its GGUF name. It keeps the model in memory."""
        request = _wire.message("OpenWeightRequest", model=model, name=name)
        return Tensor(self, self._tensor_call("OpenWeight", request, timeout).tensor)

    def apply(
        self,
        name: str,
        /,
        *inputs: Any,
        device: str | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Any:
        """Runs an op on tensors, arrays and numbers. Several results come as a tuple.

        Without `device`, it runs where its first stored input is. The `function` of map, reduce and
        window_reduce is a Python function of scalars. In a trace, the op is recorded and not run.
        """
        if (trace := ACTIVE.get()) is not None:
            if device is not None:
                raise TypeError("a traced op has no device of its own; give `compile` a device_id")
            return one_or_tuple(name, trace.apply(name, inputs, options))
        if "function" in options:
            ops = self.op_list(device=device, timeout=timeout)
            return ops.run(ops.apply(name, *inputs, **options))

        request = _ApplyRequest(device=device)
        op = request.ops.add(name=name)
        if options:
            write_options(options, op)
        for value in inputs:
            if type(value) is not Tensor:
                del op.inputs[:]
                writer = OperandWriter(self, timeout)
                for typed in typed_inputs(name, inputs):
                    writer.write(typed, op.inputs.add(), device or first_device(inputs))
                break
            op.inputs.add(handle=value.handle)
        request.free.extend(self._leases.take_dropped())
        results = self._tensor_call("Apply", request, timeout).results
        return one_or_tuple(name, [Tensor(self, result) for result in results])

    def op_list(self, *, device: str | None = None, timeout: float | None = None) -> OpList:
        """Starts a list of ops that will go in one call."""
        return OpList(self, device, timeout)

    def trace(
        self,
        function: PythonFunction,
        *arguments: Any,
        num_replicas: int = 1,
        timeout: float | None = None,
    ) -> Module:
        """Records the ops that `function` applies. `arguments` are specs, or examples of them."""
        specs = [spec_of(argument) for argument in arguments]
        return Module(ModuleTrace(self, num_replicas, timeout), function, specs)

    def compile(
        self,
        module: Module | PythonFunction,
        *arguments: Any,
        device_id: int | None = None,
        num_replicas: int = 1,
        num_partitions: int = 1,
        use_spmd: bool = False,
        name: str | None = None,
        timeout: float | None = None,
    ) -> Executable:
        """Compiles a module, or a function that it first traces with `arguments`.

        With a `name`, the executable also stays on the server for anyone to `execute`.
        """
        if not isinstance(module, Module):
            module = self.trace(module, *arguments, num_replicas=num_replicas, timeout=timeout)
        elif arguments:
            raise TypeError("a module declares its own arguments")
        request = _wire.message(
            "CompileRequest",
            module=module.message,
            device_id=device_id,
            num_replicas=num_replicas,
            num_partitions=num_partitions,
            use_spmd=use_spmd,
            name=name,
            include_text=True,
        )
        self._leases.flush(timeout)
        return Executable(self, self._tensor_call("Compile", request, timeout), module)

    def execute(self, name: str, /, *arguments: Any, timeout: float | None = None) -> Any:
        """Runs the executable of that name, which has one replica."""
        request = _wire.message("ExecuteRequest", name=name)
        return one_or_tuple("", execute(self, request, [arguments], (), (), timeout)[0])

    def unpublish(self, name: str, *, timeout: float | None = None) -> bool:
        """Frees a name that `compile` gave. False if there was none."""
        request = _wire.message("FreeRequest", names=[name])
        return bool(self._tensor_call("Free", request, timeout).freed)

    def list_devices(self, *, timeout: float | None = None) -> list[Device]:
        self._leases.flush(timeout)
        reply = self._tensor_call("ListDevices", _wire.message("ListDevicesRequest"), timeout)
        return [
            Device(d.id, d.name, d.description, d.quota_bytes, d.used_bytes, d.is_default)
            for d in reply.devices
        ]
