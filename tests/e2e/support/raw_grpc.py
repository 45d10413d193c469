"""A gRPC client on the h2 package, for the calls that a proper one would never make."""

import struct
from contextlib import suppress
from urllib.parse import unquote

import h2.connection
import h2.events
import h2.exceptions

from tests.e2e.support.serving import connect

GENERATION = "/ropewalk.v1.GenerationService/"
TENSORS = "/ropewalk.v1.TensorService/"
HEALTH = "/grpc.health.v1.Health/"
OK, DEADLINE_EXCEEDED, INVALID_ARGUMENT, EXHAUSTED, UNIMPLEMENTED, UNAUTHENTICATED = (
    0,
    4,
    3,
    8,
    12,
    16,
)


def framed(message, *, length=None, compressed=False):
    """`length` is what the prefix claims."""
    return struct.pack(">?I", compressed, len(message) if length is None else length) + message


class RawGrpc:
    """One connection. It grants no window beyond the first, like one that has stopped reading."""

    def __init__(self, address):
        self.ended = {}  # by stream: the status and its message, or None and the reset's code
        self.trailers = {}
        self._socket = connect(address)
        self._h2 = h2.connection.H2Connection()
        self._h2.initiate_connection()
        self.sync()

    def open(self, path, key=None, *, flush=True, **headers):
        stream = self._h2.get_next_available_stream_id()
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        fields |= {"x-api-key": key} if key else {}
        fields |= {name.replace("_", "-"): value for name, value in headers.items()}
        self._h2.send_headers(stream, list(fields.items()))
        if flush:
            self._flush()
        return stream

    def send(self, stream, data, *, end=False):
        """Sends until the data or the call ends."""
        left = memoryview(data)
        while left and stream not in self.ended:
            room = min(self._h2.local_flow_control_window(stream), self._h2.max_outbound_frame_size)
            if room == 0:
                self._receive()
                continue
            self._h2.send_data(stream, left[:room].tobytes())
            left = left[room:]
            self._flush()
        if end:
            with suppress(h2.exceptions.StreamClosedError):
                self._h2.end_stream(stream)
            self._flush()

    def call(self, path, data, key=None, **headers):
        stream = self.open(path, key, **headers)
        self.send(stream, data, end=True)
        return self.wait(stream)

    def cancel(self, stream):
        with suppress(h2.exceptions.StreamClosedError):
            self._h2.reset_stream(stream, 8)
        self._flush()

    def wait(self, stream):
        while stream not in self.ended:
            self._receive()
        return self.ended[stream]

    def sync(self):
        """Returns once the server has read all that was sent."""
        for _ in range(2):  # its own replies may follow the first answer
            self._h2.ping(b"12345678")
            self._flush()
            while not any(isinstance(one, h2.events.PingAckReceived) for one in self._receive()):
                pass

    def _flush(self):
        self._socket.sendall(self._h2.data_to_send())

    def _receive(self):
        if not (data := self._socket.recv(1 << 16)):
            raise ConnectionResetError("the server closed the connection")
        events = self._h2.receive_data(data)
        for event in events:
            if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                fields = {name.decode(): value.decode() for name, value in event.headers}
                if "grpc-status" in fields:
                    message = unquote(fields.get("grpc-message", ""))
                    self.ended[event.stream_id] = (int(fields["grpc-status"]), message)
                    self.trailers[event.stream_id] = fields
            elif isinstance(event, h2.events.StreamReset):
                self.ended.setdefault(event.stream_id, (None, event.error_code))
        self._flush()
        return events

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()
