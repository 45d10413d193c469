"""Starting, configuring and stopping `ropewalk serve`."""

import json
import signal
import time

import grpc
import pytest
import ropewalk

from tests.e2e.support.mock_hub import REPO
from tests.e2e.support.model_files import fail, read_tensors
from tests.e2e.support.serving import ENDLESS, PATIENCE, Server, connect, environment, wait_for
from tests.e2e.support.tiny_model import BPE, CONTEXT, ROWS

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def health(server, service=b""):
    with grpc.insecure_channel(server.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        return check(b"\x0a" + bytes([len(service)]) + service, timeout=PATIENCE)


def test_the_server_describes_itself(server, tiny_model):
    info, [model] = server.client.server_info(), server.client.list_models()
    assert server.address.startswith("127.0.0.1:") and server.http_address.startswith("127.0.0.1:")
    assert (info.ready, info.device, info.threads) == (True, "cpu", 1) and info.simd_target
    assert (model.name, model.architecture, model.kv_type) == ("tiny", "llama", "f16")
    assert (model.vocab_size, model.max_context, model.has_chat_template) == (ROWS, CONTEXT, True)
    assert model.parameters == sum(t.n_elements for t in read_tensors(tiny_model).values())
    assert model.end_token_ids == [BPE["<|endoftext|>"], BPE["<|im_end|>"]]
    assert (
        0 <= (64 << 20) - model.kv_cache_bytes < 32 * model.kv_cache_bytes / model.kv_cache_tokens
    )


def test_readiness_follows_the_load(start_download):
    server, release = start_download()
    assert [server.http(path).status for path in ("/healthz", "/readyz")] == [200, 503]
    assert (health(server), health(server, b"liveness")) == (NOT_SERVING, SERVING)
    assert server.metric("ready") == 0 and not server.client.server_info().ready
    with pytest.raises(ropewalk.UnavailableError, match="still loading"):
        server.client.generate("a")

    release.set()
    server.wait_for_log(r" ready\n")
    assert server.http("/readyz").status == 200
    assert health(server) == health(server, b"ropewalk.v1.GenerationService") == SERVING
    assert server.client.generate("a", max_tokens=1).model == REPO


def test_a_signal_ends_a_download(start_download):
    server, _ = start_download()
    server.stop()
    assert " ready\n" not in server.log


# The suite itself may run under nohup.
HEEDS_HANGUPS = ["env", "--default-signal=HUP"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_idle_connections_do_not_delay_the_exit(start_server, tiny_model, how):
    server = start_server(tiny_model, "--drain-timeout", 3600, launcher=HEEDS_HANGUPS)
    server.client.generate("a", max_tokens=1)
    channel = grpc.insecure_channel(server.address)
    with connect(server.address), connect(server.http_address), channel:
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == SERVING
        server.stop(how)
        assert next(watch) == NOT_SERVING


def test_open_requests_finish_during_the_drain(start_server, tiny_model):
    server = start_server(tiny_model, "--drain-timeout", 3600, "--max-sequences", 1)
    with server.client.stream(**ENDLESS) as ahead:
        next(ahead)
        queued = server.client.stream("a", max_tokens=9, ignore_eos=True, priority=-1)
        wait_for(lambda: server.metric("prompt_tokens_total") == 2)
        server.process.terminate()
        server.wait_for_log("shutting down")
        assert server.http("/readyz").status == 503 and health(server) == NOT_SERVING
        with pytest.raises(ropewalk.UnavailableError, match="shutting down"):
            server.client.generate("a")
    assert len(queued.result().token_ids) == 9
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_by_default_neither_the_drain_nor_a_hangup_cuts_an_answer(start_server, tiny_model, how):
    unset = {"ROPEWALK_DRAIN_TIMEOUT": None}
    server = start_server(tiny_model, "--max-sequences", 1, env=unset, launcher=HEEDS_HANGUPS)
    with server.client.stream(**ENDLESS) as ahead:
        next(ahead)
        queued = server.client.stream("a", max_tokens=500, ignore_eos=True, priority=-1)
        wait_for(lambda: server.metric("prompt_tokens_total") == 2)
        server.process.send_signal(how)
        server.wait_for_log("open requests have 120 s")
        time.sleep(1.1)  # until then, a second signal counts as the first's echo
        server.process.send_signal(signal.SIGHUP)
    assert len(queued.result().token_ids) == 500
    assert server.process.wait(PATIENCE) == 0


def test_under_nohup_a_hangup_stops_nothing(start_server, tiny_model):
    server = start_server(tiny_model, launcher=["nohup"])
    server.process.send_signal(signal.SIGHUP)
    assert len(server.client.generate("a", max_tokens=500, ignore_eos=True).token_ids) == 500
    assert server.http("/readyz").status == 200


def test_the_drain_has_an_end(start_server, tiny_model):
    server = start_server(tiny_model, "--drain-timeout", 0)
    stream = server.client.stream(**ENDLESS)
    next(stream)
    server.process.terminate()
    with pytest.raises(ropewalk.UnavailableError):
        stream.result()
    assert server.process.wait(PATIENCE) == 0


def test_later_signals_cut_the_drain_short(tiny_model):
    server = Server(tiny_model, "--drain-timeout", 3600)
    try:
        with server.client, server.client.stream(**ENDLESS) as stream:
            next(stream)
            wait_for(lambda: server.process.terminate() or server.process.poll())
    finally:
        server.process.kill()
    assert server.process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize("flag", ["--grpc-port", "--http-port"])
def test_a_port_is_not_shared(server, tiny_model, flag):
    address = server.address if flag == "--grpc-port" else server.http_address
    error = fail("serve", tiny_model, flag, address.split(":")[1], env=environment())
    assert address in error and flag in error


def test_flags_beat_the_environment_which_beats_the_config(start_server, tiny_model, tmp_path):
    config = tmp_path / "ropewalk.yaml"
    config.write_text(
        f"model: {tiny_model}\nmodel-name: config\nmax_context: 100\nkv-type: f32\n"
        "grpc-port: 0\nquantize: q8_0\n"
    )
    env = {
        "ROPEWALK_MODEL_NAME": "environment",
        "ROPEWALK_MAX_CONTEXT": 200,
        "ROPEWALK_GRPC_PORT": "tcp://10.0.0.1:50051",
    }
    server = start_server("--config", config, "--model-name", "flag", env=env)
    [model] = server.client.list_models()
    assert (model.name, model.max_context, model.kv_type) == ("flag", 200, "f32")
    assert model.weight_bytes < 2 * model.parameters
    assert "skipping ROPEWALK_GRPC_PORT" in server.log


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--kv-type", "q4_0"], "--kv-type"),
        (["--device", "cuda:x"], "auto, cpu or cuda"),
        (["--kv-cache-size", "1000TiB"], "--kv-cache-size"),
        (["--trace", "/no/such/folder/trace.json"], "cannot write the trace"),
    ],
)
def test_a_bad_flag_is_named(tiny_model, flags, complaint):
    assert complaint in fail("serve", tiny_model, *flags, env=environment())


def test_a_truncated_model_is_an_error(tiny_model, tmp_path):
    path = tmp_path / "cut.gguf"
    path.write_bytes(tiny_model.read_bytes()[:-1000])
    assert "cut.gguf" in fail("serve", path, env=environment()).splitlines()[-1]


def test_there_is_a_default_model(tmp_path):
    error = fail("serve", env=environment({"HF_HOME": tmp_path}))
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in error.splitlines()[-1]


def test_the_trace_has_each_step_and_its_layers(start_server, tiny_model, tmp_path):
    server = start_server(tiny_model, "--trace", tmp_path / "trace.json")
    server.client.generate("a", max_tokens=3, ignore_eos=True)
    server.stop()
    events = json.loads((tmp_path / "trace.json").read_text())
    names = [event["name"] for event in events if event["ph"] == "X"]
    assert names.count("Step") == 3
    assert {"Embedding", "Linear", "RmsNorm"} <= set(names)
    spans = [(e["name"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
    steps = [(begin, end) for name, begin, end in spans if name == "Step"]
    blocks = [(begin, end) for name, begin, end in spans if name == "Block"]
    assert blocks
    for begin, end in blocks:
        assert any(first <= begin < end <= last for first, last in steps)
