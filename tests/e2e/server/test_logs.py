"""The JSON log."""

import json
from datetime import datetime

import grpc
import pytest
import ropewalk

from tests.e2e.support.model_files import fail
from tests.e2e.support.serving import PATIENCE, environment
from tests.e2e.support.tiny_model import write_tiny_model

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
TRACEPARENT = f"00-{TRACE_ID}-b7ad6b7169203331-01"
ECHOING_TEMPLATE = "{{ raise_exception(messages[0].content) }}"


def test_each_call_has_a_line_with_its_ids_and_none_of_its_text(start_server, tmp_path):
    model = write_tiny_model(tmp_path / "tiny.gguf", template=ECHOING_TEMPLATE)
    name = 'odd "\\\u2028 name'
    flags = ["--log-format", "JSON", "--log-level", "debug", "--model-name", name, "--api-key", "k"]
    env = {"ROPEWALK_HOST": "tcp://link"}
    server = start_server(model, *flags, env=env, client_options={"api_key": "k"})
    ids = {"X-Request-Id": "job-7", "traceparent": TRACEPARENT}
    server.client.generate("secret", max_tokens=3, ignore_eos=True, metadata=ids)
    body = json.dumps({"model": name, "prompt": "secret", "max_tokens": 2})
    reply = server.http("/v1/completions", "POST", body=body, headers=ids | {"X-Api-Key": "k"})
    assert reply.headers["X-Request-Id"] == "job-7"
    bad_ids = {"x-request-id": '"secret', "traceparent": "secret"}
    with pytest.raises(ropewalk.InvalidArgumentError, match="secret") as refusal:
        server.client.generate(messages=[{"role": "user", "content": "secret"}], metadata=bad_ids)
    with pytest.raises(ropewalk.NotFoundError):
        server.client.tokenize("a", model="secret")
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError):
        generate = channel.unary_unary("/ropewalk.v1.GenerationService/Generate")
        generate(b"\x12\x07secret\xff", metadata=[("x-api-key", "k")], timeout=PATIENCE)
    server.stop()

    assert "secret" not in server.log
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert all(datetime.strptime(line["time"], "%Y-%m-%dT%H:%M:%S.%f%z") for line in lines)
    assert lines[0]["level"] == "warning" and "ROPEWALK_HOST" in lines[0]["message"]
    calls = [line for line in lines if "rpc" in line]
    assert len(calls) == 5 and len({call["request_id"] for call in calls}) == 4
    shared = {"outcome": "ok", "request_id": "job-7", "trace_id": TRACE_ID, "tenant": "default"}
    shared |= {"traceparent": TRACEPARENT, "model": name, "prompt_tokens": 6}
    first = shared | {"rpc": "Generate", "completion_tokens": 3}
    assert first.items() <= calls[0].items() and shared.items() <= calls[1].items()
    assert calls[2]["request_id"] == refusal.value.request_id and "traceparent" not in calls[2]


def test_a_failed_start_is_logged_as_json_too(tmp_path):
    log = fail("serve", tmp_path / "absent.gguf", "--log-format", "json", env=environment())
    last = [json.loads(line) for line in log.splitlines()][-1]
    assert last["level"] == "error" and "absent.gguf" in last["message"]
