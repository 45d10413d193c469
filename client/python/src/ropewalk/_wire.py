"""The API's messages and methods, built from the descriptor set that setup.py compiled."""

from functools import cache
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

# A pool of our own cannot clash with stubs that the application generated for itself.
_POOL: Any = descriptor_pool.DescriptorPool()
for _file in _FILES:
    _POOL.AddSerializedFile(_file.SerializeToString())


@cache
def _message_class(full_name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(full_name))


def message(type_name: str, **fields: Any) -> Any:
    """Builds a message. Fields that are None stay unset."""
    cls = _message_class(f"ropewalk.v1.{type_name}")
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
    bind: Any = channel.unary_stream if rpc.server_streaming else channel.unary_unary
    return bind(
        f"/ropewalk.v1.{service}/{name}",
        request_serializer=lambda request: request.SerializeToString(),
        response_deserializer=_message_class(rpc.output_type.lstrip(".")).FromString,
    )
