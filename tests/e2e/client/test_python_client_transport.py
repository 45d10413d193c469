"""The Python client against a scripted server, for what the real one will not do on demand."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import ropewalk

PATIENCE = 60

# Replies in protobuf's wire format, so that nothing of the client's is used to make them.
PIECE_WITH_TEXT_HI = b"\x0a\x04\x12\x02hi"
READY = b"\x28\x01"
TEXT_OF_8_MIB = b"\x0a\x80\x80\x80\x04" + b"x" * (8 << 20)


class ScriptedServer:
    def __init__(self):
        self.call_ended = threading.Event()
        self.polls = 0
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
        services = {
            "GenerationService": {
                "GenerateStream": stream(self.one_piece_then_silence),
                "Detokenize": unary(lambda *_: TEXT_OF_8_MIB),
                "Tokenize": unary(lambda _, call: call.abort(grpc.StatusCode.DATA_LOSS, "lost")),
            },
            "ModelService": {"GetServerInfo": unary(self.ready_at_third_poll)},
        }
        self.grpc = grpc.server(
            ThreadPoolExecutor(2),
            [
                grpc.method_handlers_generic_handler(f"ropewalk.v1.{n}", h)
                for n, h in services.items()
            ],
        )
        self.address = f"127.0.0.1:{self.grpc.add_insecure_port('127.0.0.1:0')}"
        self.grpc.start()

    def one_piece_then_silence(self, _, call):
        if call.add_callback(self.call_ended.set):
            yield PIECE_WITH_TEXT_HI
            self.call_ended.wait(2 * PATIENCE)

    def ready_at_third_poll(self, *_):
        self.polls += 1
        return READY if self.polls >= 3 else b""


@pytest.fixture
def scripted():
    server = ScriptedServer()
    with ropewalk.Client(server.address) as server.client:
        yield server
    server.grpc.stop(None).wait()


def test_leaving_a_loop_early_cancels_the_request(scripted):
    for piece in scripted.client.stream("x"):
        assert piece.text == "hi"
        break
    assert scripted.call_ended.wait(PATIENCE)


def test_closing_from_another_thread_ends_the_iteration(scripted):
    stream = scripted.client.stream("x")
    next(stream)
    threading.Timer(0.05, stream.close).start()
    assert list(stream) == []
    assert scripted.call_ended.wait(PATIENCE)


def test_closing_the_client_cancels_its_streams(scripted):
    stream = scripted.client.stream("x")
    next(stream)
    scripted.client.close()
    with pytest.raises(ropewalk.CancelledError):
        next(stream)


def test_a_stream_cut_by_a_dying_server_keeps_what_it_received(scripted):
    stream = scripted.client.stream("x")
    next(stream)
    scripted.grpc.stop(None)
    with pytest.raises(ropewalk.UnavailableError):
        stream.result()
    assert stream.received.text == "hi"


def test_the_clients_timeout_is_the_default_for_its_calls(scripted):
    with ropewalk.Client(scripted.address, timeout=0.1) as client, pytest.raises(TimeoutError):
        client.stream("x").result()


@pytest.mark.parametrize("timeout", [0, -1])
def test_a_call_that_is_out_of_time_is_not_sent(scripted, timeout):
    client = scripted.client
    stream = client.stream("x", timeout=timeout)
    for call in (
        stream.result,
        lambda: client.server_info(timeout=timeout),
        lambda: client.unload_model("x", timeout=timeout),
        lambda: client.embed("x", timeout=timeout),
        lambda: client.unpublish("x", timeout=timeout),
    ):
        with pytest.raises(ropewalk.DeadlineExceededError, match="before the call was sent"):
            call()
    assert scripted.polls == 0


def test_a_reply_may_pass_grpcs_default_limit(scripted):
    assert len(scripted.client.detokenize([1])) == 8 << 20


def test_a_code_without_a_class_of_its_own_is_kept(scripted):
    with pytest.raises(ropewalk.RopewalkError, match="lost") as caught:
        scripted.client.tokenize("x")
    assert caught.value.code == grpc.StatusCode.DATA_LOSS


def test_waiting_ends_when_the_model_has_loaded(scripted):
    scripted.client.wait_until_ready()
    assert scripted.polls == 3
