"""A gRPC proxy that cuts streams after a chosen number of messages."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
from ropewalk import _wire

# A length: up to the first message with a token.
A_TOKEN = object()


def _has_a_token(message):
    response = _wire.message("GenerateStreamResponse").FromString(message)
    return any(choice.token_ids for choice in response.choices)


class CuttingProxy(grpc.GenericRpcHandler):
    """Each stream goes to the next of `upstreams`.

    It ends with `code` after as many messages as the next of `lengths` says, while there are any.
    """

    def __init__(self, *upstreams, lengths, code=grpc.StatusCode.UNAVAILABLE):
        self._lengths, self._code = iter(lengths), code
        self._channels = [grpc.insecure_channel(address) for address in upstreams]
        self._turns = itertools.cycle(self._channels)
        self._server = grpc.server(ThreadPoolExecutor(4), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def service(self, details):
        streamed = details.method.endswith("Stream")
        channel = next(self._turns) if streamed else self._channels[0]
        length = next(self._lengths, None) if streamed else None

        def forward(request, context):
            call = channel.unary_stream(details.method)(request)
            context.add_callback(call.cancel)
            try:
                for count, message in enumerate(call, 1):
                    yield message
                    if count == length or (length is A_TOKEN and _has_a_token(message)):
                        context.abort(self._code, "cut")
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.unary_stream_rpc_method_handler(forward)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()
        for channel in self._channels:
            channel.close()
