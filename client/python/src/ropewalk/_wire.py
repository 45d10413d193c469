"""The API's messages and methods, built from the descriptor set that setup.py compiled."""

from importlib.resources import files
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ._errors import InvalidArgumentError

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    files("ropewalk").joinpath("api.binpb").read_bytes()
).file
_METHODS = {
    (service.name, rpc.name): rpc
    for file in _FILES
    for service in file.service
    for rpc in service.method
}

# These live in a descriptor pool of their own, so they cannot clash with stubs that the application
# generated. All are held, since older protobuf versions crash if a field's class is collected.
_CLASSES: dict[str, Any] = message_factory.GetMessages(_FILES, descriptor_pool.DescriptorPool())


def message(type_name: str, **fields: Any) -> Any:
    """Builds a message. Fields that are None stay unset."""
    cls = _CLASSES[f"ropewalk.v1.{type_name}"]
    result = cls()
    # One field at a time, since protobuf's errors do not name the field.
    for name, value in fields.items():
        if value is None:
            continue
        try:
            result.MergeFrom(cls(**{name: value}))
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        except (ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"{name}: {error}") from None
    return result


def method(channel: grpc.Channel, service: str, name: str) -> Any:
    """Returns the callable for one RPC."""
    rpc = _METHODS[service, name]
    sides = (rpc.client_streaming, rpc.server_streaming)
    bind = getattr(channel, "_".join("stream" if streams else "unary" for streams in sides))
    return bind(
        f"/ropewalk.v1.{service}/{name}",
        request_serializer=lambda request: request.SerializeToString(),
        response_deserializer=_CLASSES[rpc.output_type.lstrip(".")].FromString,
    )
