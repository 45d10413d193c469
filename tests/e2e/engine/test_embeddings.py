"""Embeddings and reranking, over gRPC and HTTP, beside NumPy."""

import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import openai
import pytest
import ropewalk
from langchain_openai import OpenAIEmbeddings
from ropewalk import _wire

from tests.e2e.kernels.test_cuda import SIMULATED
from tests.e2e.support.http_clients import openai_client, post, raw_post
from tests.e2e.support.model_files import decode, fail, read_tensors, succeed
from tests.e2e.support.serving import Server, connect, environment, wait_for
from tests.e2e.support.tiny_bert import (
    POSITIONS,
    WIDTH,
    Reference,
    sentence_files,
    unit,
    write_tiny_bert,
)

# The longest passes a page of the cache, and a segment of attention.
TEXTS = ["The Ropewalk, café?", "", "a", "twisting 你 rope [SEP] x", "q " * 31, "walk on. " * 40]
UNROUNDED = "--kv-type", "f32"
POOLS = {
    "mean": lambda states: states.mean(0),
    "first": lambda states: states[0],
    "last": lambda states: states[-1],
    "max": lambda states: states.max(0),
}


def assert_close(actual, expected, tolerance=2e-5):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def scores(ranking):
    return [one.score for one in sorted(ranking.results, key=lambda one: one.index)]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("encoder") / "bert")


@pytest.fixture(scope="module")
def cross(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder") / "cross"
    activation = {"activation_fn": "torch.nn.modules.linear.Identity"}
    return write_tiny_bert(folder, ranks=True, sentence_transformers=activation)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("encoder") / "wide", width=640)


@pytest.fixture(scope="module")
def embedder(bert):
    with Server(bert, *UNROUNDED) as running:
        yield running


@pytest.fixture(scope="module")
def ranker(cross):
    with Server(cross, *UNROUNDED) as running:
        yield running


@pytest.mark.parametrize("pooling", POOLS)
def test_each_pooling_matches_numpy(bert, embedder, pooling):
    reference = Reference(bert)
    expected = np.array([POOLS[pooling](reference.states(text)) for text in TEXTS])
    answer = embedder.client.embed(TEXTS, pooling=pooling, normalize=False)
    assert_close(answer.vectors, expected)
    assert answer.prompt_tokens == sum(len(reference.tokenizer.encode(t).ids) for t in TEXTS)
    short = embedder.client.embed(TEXTS, pooling=pooling, dimensions=10)
    assert_close(short.vectors, unit(expected[:, :10]))


def test_the_default_cache_costs_little(bert, embedder, start_server):
    vectors = start_server(bert).client.embed(TEXTS).vectors
    assert_close(vectors, embedder.client.embed(TEXTS).vectors, 1e-3)


def test_the_bits_do_not_depend_on_the_batch(bert, start_server):
    embedder = start_server(bert)
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcxyz", k=rng.randrange(1, 90))) for _ in range(60)]
    alone = {text: embedder.client.embed(text).vectors for text in texts}
    other = start_server(bert, "--threads", 2, "--max-batch-tokens", 2000)
    batches = [rng.sample(texts, rng.randrange(1, 30)) for _ in range(24)]
    with ThreadPoolExecutor(8) as pool:
        for batch, answer in zip(batches, pool.map(other.client.embed, batches), strict=True):
            assert answer.vectors.tobytes() == np.stack([alone[t] for t in batch]).tobytes()


def test_a_short_request_joins_a_long_one_and_leaving_frees_the_queue(wide, start_server):
    server = start_server(wide, "--max-queue", 2)
    large = raw_post("/v1/embeddings", {"input": [[5] * POSITIONS] * 800})  # many seconds of work
    with connect(server.http_address) as first, connect(server.http_address) as second:
        first.sendall(large)
        wait_for(lambda: server.metric("sequences_waiting"))
        assert server.client.embed("a").prompt_tokens == 3
        second.sendall(large)
        wait_for(lambda: server.metric("sequences_waiting") > 800)
        refused = post(server, "/v1/embeddings", {"input": "a"})
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    server.wait_until_idle()
    assert server.metric("batch_sequences_sum") < 1600
    with pytest.raises(ropewalk.DeadlineExceededError):
        server.client.embed(token_ids=[[5] * POSITIONS] * 800, timeout=0.2)
    server.wait_until_idle()


@pytest.mark.parametrize(
    ("files", "pooling", "normalized"),
    [
        (sentence_files({"pooling_mode_cls_token": True}, "Normalize", max_length=40), "first", 1),
        (sentence_files({"pooling_mode": "max"}, max_length=40), "max", 0),
    ],
)
def test_the_folder_s_settings_hold_and_survive_gguf(
    tmp_path, start_server, files, pooling, normalized
):
    folder = write_tiny_bert(tmp_path / "model", files=files)
    expected = np.array([POOLS[pooling](Reference(folder, 40).states(text)) for text in TEXTS])
    client = start_server(folder, *UNROUNDED).client
    with pytest.raises(ropewalk.InvalidArgumentError, match="input 5: it has 282 .* holds 40"):
        client.embed(TEXTS)
    vectors = client.embed(TEXTS, truncate=True).vectors
    assert_close(vectors, unit(expected) if normalized else expected)

    succeed("quantize", folder, tmp_path / "model.gguf", "--type", "f32")
    converted = start_server(tmp_path / "model.gguf", *UNROUNDED).client.embed(TEXTS, truncate=True)
    assert converted.vectors.tobytes() == vectors.tobytes()


def test_quantized_weights_come_close(bert, embedder, start_server):
    exact = embedder.client.embed(TEXTS)
    rough = start_server(bert, "--quantize", "q8_0").client.embed(TEXTS)
    assert 0.999 < (exact.vectors * rough.vectors).sum(1).min() < 0.9999999
    assert exact.fingerprint != rough.fingerprint


def test_scores_match_numpy_and_come_best_first(cross, ranker):
    reference = Reference(cross)
    ranking = ranker.client.rerank("the rope?", TEXTS)
    assert_close(scores(ranking), [reference.logit("the rope?", text) for text in TEXTS])
    assert [one.score for one in ranking.results] == sorted(scores(ranking), reverse=True)
    assert ranker.client.rerank("the rope?", TEXTS, top_n=2).results == ranking.results[:2]


@pytest.mark.parametrize("query_words", [3, 148, 149, 160, 400])
def test_long_pairs_are_cut_as_tokenizers_cuts_them(cross, ranker, query_words):
    query, documents = "a " * query_words, ["b " * words for words in (2, 149, 160, 500)]
    expected = [Reference(cross).logit(query, document) for document in documents]
    assert_close(scores(ranker.client.rerank(query, documents, truncate=True)), expected)


def test_a_score_passes_a_sigmoid_unless_the_model_says_otherwise(tmp_path, start_server):
    folder = write_tiny_bert(tmp_path / "model", ranks=True)
    succeed("quantize", folder, tmp_path / "model.gguf", "--type", "f32")
    expected = [1 / (1 + np.exp(-Reference(folder).logit("a", text))) for text in TEXTS]
    assert_close(
        scores(start_server(tmp_path / "model.gguf", *UNROUNDED).client.rerank("a", TEXTS)),
        expected,
    )


@pytest.mark.parametrize("flags", [(), ("--kv-type", "f32"), ("--quantize", "f16")])
def test_the_cuda_backend_gives_the_cpus_bits(bert, cross, start_server, flags):
    texts, found = TEXTS[:5], {}
    for env in {}, SIMULATED:
        client = start_server(bert, *flags, env=env).client
        embedded = client.embed(texts)
        assert client.embed(texts[3]).vectors.tobytes() == embedded.vectors[3].tobytes()
        ranking = start_server(cross, *flags, env=env).client.rerank("a", texts)
        found[client.server_info().device] = (
            embedded.vectors.tobytes(),
            embedded.fingerprint,
            list(scores(ranking)),
        )
    assert found["cuda:0"] == found["cpu"]


def test_a_decoder_pools_its_last_token_or_the_mean(client):
    ids = [5, 99, 200, 7, 31]
    prefixes = [ids[:count] for count in range(1, 6)]
    lasts = client.embed(token_ids=prefixes * 20, normalize=False).vectors
    assert lasts.tobytes() == lasts[:5].tobytes() * 20
    mean = client.embed(token_ids=[ids], pooling="mean").vectors[0]
    assert_close(mean, unit(lasts[:5].mean(0)))
    text = client.embed("the rope").vectors
    assert (text == client.embed(token_ids=[client.tokenize("the rope")]).vectors[0]).all()


def test_a_decoder_s_vector_is_what_its_logits_come_from(client, tiny_model):
    output = decode(read_tensors(tiny_model)["output.weight"])
    logits = output @ client.embed("the rope", normalize=False).vectors
    answer = client.generate("the rope", max_tokens=1, temperature=0, logprobs=True)
    assert answer.token_ids[0] == logits.argmax()
    assert answer.logprobs[0] == pytest.approx(
        logits.max() - np.log(np.exp(logits).sum()), abs=1e-4
    )


def test_a_reply_of_5_mb_passes_a_default_stub(wide, start_server):
    server = start_server(wide)
    request = _wire.message("EmbedRequest", tokens=[{"ids": [5 + i % 7]} for i in range(2048)])
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        replies = list(_wire.method(channel, "GenerationService", "Embed")(request))
    assert sum(reply.ByteSize() for reply in replies) > 5_000_000
    vectors = np.array([one.values for reply in replies for one in reply.embeddings])
    seven = server.client.embed(token_ids=[[5 + i] for i in range(7)]).vectors
    assert (vectors == seven[np.arange(2048) % 7]).all()


def test_http_gives_the_bits_that_grpc_gives(embedder, ranker):
    expected = embedder.client.embed(TEXTS)
    ids = [list(embedder.client.tokenize(text)) for text in TEXTS]
    # Left to itself the package asks for base64, which its own types do not allow.
    with openai_client(embedder, _strict_response_validation=False) as client:
        answers = [client.embeddings.create(model="bert", input=TEXTS)]
    with openai_client(embedder) as client:
        answers.append(client.embeddings.create(model="bert", input=ids, encoding_format="float"))
    for answer in answers:
        assert [one.index for one in answer.data] == list(range(len(TEXTS)))
        assert (np.float32([one.embedding for one in answer.data]) == expected.vectors).all()
        assert answer.usage.total_tokens == expected.prompt_tokens
    langchain = OpenAIEmbeddings(
        base_url=f"http://{embedder.http_address}/v1",
        http_client=openai.DefaultHttpxClient(trust_env=False),
        api_key="unused",
        model="bert",
        check_embedding_ctx_length=False,
    )
    assert (np.float32(langchain.embed_query(TEXTS[0])) == expected.vectors[0]).all()

    body = {"query": "a", "documents": [{"text": TEXTS[0]}, *TEXTS[1:]], "top_n": 4}
    results = post(ranker, "/v1/rerank", body).json["results"]
    assert [
        (r["index"], np.float32(r["relevance_score"]), r["document"]["text"]) for r in results
    ] == [
        (one.index, one.score, one.text)
        for one in ranker.client.rerank("a", TEXTS, top_n=4).results
    ]


def test_a_wrong_request_is_told_why(embedder, ranker, client):
    embed = embedder.client.embed
    for call, message in [
        (lambda: embed([]), "no input"),
        (lambda: embed(["a"] * 2049), "more than the 2048"),
        (lambda: embed("a", dimensions=WIDTH + 1), "dimensions is 65"),
        (lambda: embed(token_ids=[[1], []]), "input 1: it is empty"),
        (lambda: embed(token_ids=[[1], [999]]), "input 1: the prompt has token id 999"),
        (lambda: embedder.client.rerank("a", ["b"]), "takes a cross-encoder"),
        (lambda: embedder.client.generate("a"), "bert"),
        (lambda: ranker.client.embed("a"), "gives no embeddings"),
        (lambda: ranker.client.rerank("a", ["b", "c " * 300]), "document 1: it has 304 tokens"),
        (lambda: client.embed("a", pooling="max"), "mean or the last token"),
        (lambda: client.embed(token_ids=[[1]] * 40 + [[999]]), "input 40"),
        (lambda: client.embed(""), "input 0: it is empty"),
    ]:
        with pytest.raises(
            (ropewalk.InvalidArgumentError, ropewalk.FailedPreconditionError)
        ) as why:
            call()
        assert message in str(why.value)
    for path, body in [("completions", {"prompt": [1], "echo": True}), ("embeddings", {})]:
        assert post(embedder, f"/v1/{path}", body).status == 400


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_act": "relu"}, 'hidden_act "relu" is not supported'),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"num_attention_heads": 5}, "does not make 5 equal heads"),
        ({"num_hidden_layers": 1}, "encoder.layer.1"),
        ({"architectures": ["BertForTokenClassification"]}, "BertForTokenClassification"),
        ({"ranks": True, "id2label": {"0": "a", "1": "b"}}, "2 labels"),
        ({"files": sentence_files({}, "LSTM")}, "module LSTM is not supported"),
        ({"files": sentence_files({"pooling_mode_weightedmean_tokens": True})}, "weightedmean"),
        ({"files": {"modules.json": [{"type": "a.Pooling", "path": ".."}]}}, "outside the folder"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(tmp_path, changes, message):
    folder = write_tiny_bert(tmp_path / "model", **changes)
    assert message in fail("serve", folder, env=environment())
