"""The API's messages and methods, built from the descriptor set that setup.py compiled."""

from importlib.resources import files
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ._errors import InvalidArgumentError


def _load_pool() -> Any:
    # A pool of our own cannot clash with stubs that the application generated for itself.
    pool = descriptor_pool.DescriptorPool()
    data = files("ropewalk").joinpath("api.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(data).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _load_pool()


def message(type_name: str, **fields: Any) -> Any:
    """Builds a message. Fields that are None stay unset."""
    cls = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"ropewalk.v1.{type_name}"))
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
    rpc = _POOL.FindServiceByName(f"ropewalk.v1.{service}").methods_by_name[name]
    bind: Any = channel.unary_stream if rpc.server_streaming else channel.unary_unary
    return bind(
        f"/ropewalk.v1.{service}/{name}",
        request_serializer=lambda request: request.SerializeToString(),
        response_deserializer=message_factory.GetMessageClass(rpc.output_type).FromString,
    )
