"""The Open Inference Protocol, as tritonclient and its own generated stubs speak it."""

import json
import queue
from collections import defaultdict

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from ropewalk import TensorSpec
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.e2e.support.serving import PATIENCE, wait_for

SAMPLED = {"max_tokens": 12, "seed": 5, "temperature": 0.9, "ignore_eos": True}


def inputs(**values):
    tensors = []
    for name, value in values.items():
        array = np.array([value.encode()], object) if isinstance(value, str) else np.asarray(value)
        tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        tensor.set_data_from_numpy(array)
        tensors.append(tensor)
    return tensors


def texts(result):
    return [text.decode() for text in result.as_numpy("text_output")]


@pytest.fixture
def peer(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


@pytest.fixture(scope="module")
def affine(server):
    specs = TensorSpec((2, 3), "f32"), TensorSpec((3,), "s8")
    server.client.compile(lambda x, y: (x * 2 + y, y + y), *specs, name="affine")
    return {"INPUT0": np.arange(6, dtype="f4").reshape(2, 3), "INPUT1": np.int8([1, -2, 3])}


def open_stream(peer):
    replies = queue.Queue()
    peer.start_stream(lambda result, error: replies.put(error or result))
    return lambda: replies.get(timeout=PATIENCE)


def is_final(result):
    return result.get_response().parameters["triton_final_response"].bool_param


def test_probes_and_descriptions(peer, affine):
    assert peer.is_server_live() and peer.is_server_ready()
    assert peer.get_server_metadata().name == "ropewalk"
    assert peer.is_model_ready("tiny") and peer.is_model_ready("affine", "1")
    assert not peer.is_model_ready("other") and not peer.is_model_ready("tiny", "2")
    assert {"tiny", "affine"} <= {each.name for each in peer.get_model_repository_index().models}

    metadata = peer.get_model_metadata("affine")
    assert [(t.name, t.datatype, t.shape) for t in [*metadata.inputs, *metadata.outputs]] == [
        ("INPUT0", "FP32", [2, 3]),
        ("INPUT1", "INT8", [3]),
        ("OUTPUT0", "FP32", [2, 3]),
        ("OUTPUT1", "INT8", [3]),
    ]
    config = peer.get_model_config("tiny").config
    assert config.model_transaction_policy.decoupled
    assert [(t.name, t.data_type, t.dims) for t in config.input if not t.optional] == [
        ("text_input", model_config_pb2.TYPE_STRING, [1])
    ]
    assert peer.get_model_config("affine").config.output[1].data_type == model_config_pb2.TYPE_INT8


@pytest.mark.parametrize(
    ("more_inputs", "parameters"),
    [
        ({}, SAMPLED),
        ({"sampling_parameters": json.dumps(SAMPLED | {"top_k": -1})}, {"max_tokens": 1}),
        ({"sampling_parameters": json.dumps({k: str(v) for k, v in SAMPLED.items()})}, None),
        ({name: [[value]] for name, value in SAMPLED.items()}, None),
    ],
    ids=["parameters", "json", "json of strings", "tensors"],
)
def test_text_equals_the_native_apis(client, peer, more_inputs, parameters):
    expected = client.generate("né", **SAMPLED)
    given = inputs(text_input="né", **more_inputs)
    result = peer.infer("tiny", given, request_id="mine", parameters=parameters)
    assert texts(result) == ["né" + expected.text]
    assert result.as_numpy("finish_reason").tolist() == [b"length"]
    assert result.as_numpy("num_input_tokens").tolist() == [expected.usage.prompt_tokens]
    assert result.as_numpy("num_output_tokens").tolist() == [12]
    assert (result.get_response().id, result.get_response().model_name) == ("mine", "tiny")


def test_choices_and_chosen_outputs(client, peer):
    given = inputs(text_input="a", exclude_input_in_output=[True], return_finish_reason=[True])
    wanted = [triton.InferRequestedOutput("text_output")]
    result = peer.infer("tiny", given, outputs=wanted, parameters=SAMPLED | {"n": 3})
    assert texts(result) == [choice.text for choice in client.generate("a", n=3, **SAMPLED).choices]
    assert [each.name for each in result.get_response().outputs] == ["text_output", "finish_reason"]


def test_one_stream_carries_many_requests_and_outlives_a_bad_one(client, peer, affine):
    reply = open_stream(peer)
    count = 300  # more than a stream runs at once
    peer.async_stream_infer("tiny", inputs(text_input="a"), parameters={"top_p": 7})
    for seed in range(count):
        given = inputs(text_input="a", stream=[True])
        options = SAMPLED | {"seed": seed}
        peer.async_stream_infer("tiny", given, request_id=str(seed), parameters=options)
    peer.async_stream_infer("affine", inputs(**affine), request_id="module")
    peer.stop_stream()

    results, errors = defaultdict(list), []
    while sum(is_final(each[-1]) for each in results.values()) + len(errors) < count + 2:
        if isinstance(result := reply(), Exception):
            errors.append(result.message())
        else:
            results[result.get_response().id].append(result)
    assert len(errors) == 1 and errors[0].startswith("INVALID_ARGUMENT: top_p is 7")
    assert results["module"][0].as_numpy("OUTPUT1").tolist() == [2, -4, 6]
    for seed in range(0, count, 23):
        pieces = [texts(each)[0] for each in results[str(seed)]]
        assert "".join(pieces) == client.generate("a", **SAMPLED | {"seed": seed}).text


def test_a_request_is_counted_whenever_its_client_leaves(start_server, tiny_model):
    server = start_server(tiny_model)
    endless = {"n": 32, "ignore_eos": True}
    with triton.InferenceServerClient(server.address) as peer:
        for _ in range(40):
            reply = open_stream(peer)
            peer.async_stream_infer(
                "tiny", inputs(text_input="a", stream=[True]), parameters=endless
            )
            reply()
            peer.stop_stream(cancel_requests=True)
    wait_for(lambda: server.metric("calls_open") == 0)
    assert server.metric("requests_total", rpc="ModelInfer", outcome="cancelled") == 40


def test_leaving_cancels_what_is_open(start_server, tiny_model):
    server = start_server(tiny_model)
    endless = {"n": 32, "ignore_eos": True}
    with triton.InferenceServerClient(server.address) as peer:
        reply = open_stream(peer)
        peer.async_stream_infer("tiny", inputs(text_input="a", stream=[True]), parameters=endless)
        assert not is_final(reply())
        peer.stop_stream(cancel_requests=True)
        for limit in [{"client_timeout": 0.3}, {"timeout": 100_000}]:
            with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
                peer.infer("tiny", inputs(text_input="a"), parameters=endless, **limit)
        server.wait_until_idle()
        wait_for(lambda: server.metric("calls_open") == 0)
        assert server.metric("requests_total", rpc="ModelInfer", outcome="cancelled") >= 1

        open_stream(peer)
        server.stop()  # an idle stream does not hold it up


def test_keys(start_server, tiny_model):
    key = "a-key-that-is-long-enough"
    server = start_server(tiny_model, "--api-key", key)
    given = inputs(text_input="a", max_tokens=[1])
    with triton.InferenceServerClient(server.address) as peer:
        assert peer.is_server_ready()
        assert peer.infer("tiny", given, headers={"authorization": f"Bearer {key}"})
        for call in [lambda: peer.infer("tiny", given), peer.get_model_repository_index]:
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                call()
        assert "UNAUTHENTICATED" in open_stream(peer)().status()


def test_a_module_equals_numpy(peer, affine):
    x, y = affine.values()
    result = peer.infer("affine", inputs(**affine)[::-1])
    np.testing.assert_array_equal(result.as_numpy("OUTPUT0"), x * 2 + y, strict=True)
    np.testing.assert_array_equal(result.as_numpy("OUTPUT1"), y + y, strict=True)


def test_bf16_and_large_outputs(client, peer):
    client.compile(lambda x: x + x, TensorSpec((3 << 20,), "bf16"), name="double")
    x = np.random.default_rng(0).standard_normal(3 << 20, "f4").astype(ml_dtypes.bfloat16)
    assert np.array_equal(peer.infer("double", inputs(INPUT0=x)).as_numpy("OUTPUT0"), x + x)


def test_a_module_cannot_take_a_models_name(start_server, tiny_model):
    server = start_server(tiny_model)
    server.client.compile(lambda x: x + x, TensorSpec((1,), "f32"), name="tiny")
    with triton.InferenceServerClient(server.address) as peer:
        assert texts(peer.infer("tiny", inputs(text_input="a", max_tokens=[0]))) == ["a"]


def typed(name, datatype, shape, **contents):
    return {"name": name, "datatype": datatype, "shape": shape, "contents": contents}


MATRIX = typed("INPUT0", "FP32", [2, 3], fp32_contents=range(6))
PROMPT = typed("text_input", "BYTES", [1], bytes_contents=[b"a"])


def test_typed_contents(stub, affine):
    given = [MATRIX, typed("INPUT1", "INT8", [3], int_contents=[1, -2, 3])]
    request = service_pb2.ModelInferRequest(model_name="affine", inputs=given)
    assert np.frombuffer(stub.ModelInfer(request).raw_output_contents[1], "i1").tolist() == [
        2,
        -4,
        6,
    ]


@pytest.mark.parametrize(
    ("model", "given", "fields", "cause"),
    [
        ("afine", [MATRIX], {}, "afine"),
        ("tiny", [PROMPT], {"model_version": "2"}, 'no version "2"'),
        ("tiny", [], {}, "needs the input text_input"),
        ("tiny", [PROMPT, PROMPT], {}, "given twice"),
        ("tiny", [PROMPT, PROMPT | {"name": "image"}], {}, "image: a language model has no such"),
        ("tiny", [PROMPT | {"shape": [2]}], {}, "takes 2 strings, but there are 1"),
        ("tiny", [PROMPT | {"shape": [2**62, 4, 1]}], {}, "but there are 1"),
        ("tiny", [PROMPT | {"shape": [-1]}], {}, "the size -1"),
        ("tiny", [PROMPT | {"datatype": "TEXT"}], {}, '"TEXT" is not a datatype'),
        ("tiny", [PROMPT | {"contents": {"bytes_contents": [b"\xff"]}}], {}, "UTF-8"),
        ("tiny", [PROMPT | {"contents": {}}], {"raw_input_contents": [b"\xff" * 5]}, "runs past"),
        ("tiny", [PROMPT], {"raw_input_contents": [b"", b""]}, "2 raw_input_contents"),
        ("tiny", [PROMPT], {"outputs": [{"name": "text"}]}, "there are text_output, "),
        ("tiny", [PROMPT], {"parameters": {"best_of": {"int64_param": 2}}}, "best_of: "),
        ("tiny", [PROMPT], {"parameters": {"n": {"int64_param": 2**32 + 1}}}, "n: expected a"),
        ("tiny", [PROMPT], {"parameters": {"n": {"int64_param": -1}}}, "n is -1"),
        ("tiny", [PROMPT], {"parameters": {"stream": {"bool_param": True}}}, "ModelStreamInfer"),
        ("tiny", [PROMPT, PROMPT | {"name": "sampling_parameters"}], {}, "one JSON object"),
        ("affine", [MATRIX], {}, "INPUT1 is missing"),
        ("affine", [MATRIX | {"shape": [3, 2]}], {}, "expected FP32 [2, 3], found FP32 [3, 2]"),
        (
            "affine",
            [MATRIX, typed("INPUT1", "INT8", [1], int_contents=[200])],
            {},
            "200 is no INT8",
        ),
    ],
)
def test_bad_requests_name_the_cause(stub, affine, model, given, fields, cause):
    with pytest.raises(grpc.RpcError) as error:
        stub.ModelInfer(service_pb2.ModelInferRequest(model_name=model, inputs=given, **fields))
    assert error.value.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)
    assert cause in error.value.details()
