"""What a model's files say about its vectors, and which model answers a call that names none."""

import json

import numpy as np
import pytest
import ropewalk

from tests.e2e.support.http_clients import post
from tests.e2e.support.mock_hub import REPO, MockHub
from tests.e2e.support.model_files import succeed
from tests.e2e.support.seeded_folder import fingerprint, with_keys, write_files, write_seeded_folder
from tests.e2e.support.serving import Server, refusal
from tests.e2e.support.tiny_bert import WIDTH, dense_files, sentence_files, unit, write_tiny_bert

TEXTS = ["ropewalk", "a", "twisting" * 9]
MEAN = {"pooling_mode_mean_tokens": True}


def write_decoder(folder, files=None):
    return write_seeded_folder(folder, "qwen3", files=files)


def write_encoder(folder, files=None):
    return write_files(write_tiny_bert(folder), files or {})


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with Server(write_decoder(tmp_path_factory.mktemp("plain"))) as running:
        yield running


def test_a_decoder_pools_as_its_files_say(plain, start_server, tiny_model, server, tmp_path):
    pooled = start_server(write_decoder(tmp_path, sentence_files(MEAN, max_length=20)))
    expected = plain.client.embed([t[:20] for t in TEXTS], pooling="mean", normalize=False).vectors
    np.testing.assert_array_equal(pooled.client.embed(TEXTS, truncate=True).vectors, expected)
    assert fingerprint(pooled) != fingerprint(plain)
    with pytest.raises(ropewalk.InvalidArgumentError, match="has 72 tokens, .* holds 20"):
        pooled.client.embed(TEXTS)
    assert start_server(tmp_path, "--max-context", 99).client.embed(TEXTS).prompt_tokens == 81

    path = with_keys(tiny_model, tmp_path / "m.gguf", {"llama.pooling_type": 1})
    expected = server.client.embed(TEXTS, pooling="mean").vectors
    np.testing.assert_array_equal(start_server(path).client.embed(TEXTS).vectors, expected)


@pytest.mark.parametrize("write", [write_decoder, write_encoder])
def test_dense_modules_follow_the_pooling_and_survive_quantize(start_server, tmp_path, write):
    files = dense_files(MEAN)
    client = start_server(write(tmp_path / "plain")).client
    pooled = client.embed(TEXTS, pooling="mean", normalize=False).vectors
    first, second = files["2_Dense/model.safetensors"], files["3_Dense/model.safetensors"]
    hidden = np.tanh(pooled @ first["linear.weight"].T + first["linear.bias"])
    expected = unit(hidden @ second["linear.weight"].T)

    folder = write(tmp_path / "dense", files)
    succeed("quantize", folder, tmp_path / "m.gguf", "--type", "f32")
    for model in folder, tmp_path / "m.gguf":
        answer = start_server(model).client.embed(TEXTS)
        np.testing.assert_allclose(answer.vectors, expected, atol=1e-5)
    second["linear.weight"] *= 2
    before = fingerprint(start_server(folder))
    assert fingerprint(start_server(write_files(folder, files))) != before


def test_the_default_prompt_and_size_are_used(plain, start_server, tmp_path):
    prompts = {"query": "Q:", "document": "D:", "other": ""}
    defaults = {"prompts": prompts, "default_prompt_name": "document", "truncate_dim": 8}
    files = sentence_files({"pooling_mode": "lasttoken"}, "Normalize")
    folder = write_decoder(tmp_path, files | {"config_sentence_transformers.json": defaults})
    succeed("quantize", folder, tmp_path / "m.gguf", "--type", "f32")
    expected = plain.client.embed(["D:rope", "Q:rope", "D:walk"], dimensions=8).vectors
    for model in folder, tmp_path / "m.gguf":
        vectors = start_server(model).client.embed(["rope", "Q:rope", "D:walk"]).vectors
        np.testing.assert_array_equal(vectors, expected)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (sentence_files({"pooling_mode": "weightedmean"}), "pooling by weightedmean"),
        (sentence_files(MEAN, "LayerNorm"), "module LayerNorm"),
        (sentence_files(MEAN, "Normalize", "Dense"), "Dense is out of order"),
        (dense_files(MEAN, use_residual=True), "use_residual"),
        (dense_files(MEAN, activation_function="torch.nn.GELU"), "GELU"),
    ],
)
def test_other_modules_are_refused_but_a_decoder_still_writes(start_server, tmp_path, files, words):
    assert words in refusal(write_encoder(tmp_path / "encoder", files))
    client = start_server(write_decoder(tmp_path / "decoder", files)).client
    assert client.generate("a", max_tokens=1).token_ids
    with pytest.raises(ropewalk.FailedPreconditionError, match=words):
        client.embed("a")


def test_a_dense_module_that_cannot_work_is_refused(tmp_path):
    files = dense_files(MEAN)
    files["3_Dense/model.safetensors"]["linear.weight"][0, 0] = np.nan
    assert "dense_3 has a weight that is not finite" in refusal(write_decoder(tmp_path, files))
    files["2_Dense/model.safetensors"]["linear.weight"] = np.ones((48, WIDTH + 1), np.float32)
    assert f"expected {WIDTH} columns" in refusal(write_decoder(tmp_path, files))


def test_a_module_s_weights_may_not_lead_out_of_the_model_folder(start_server, tmp_path):
    folder = write_encoder(tmp_path / "models" / "dense", dense_files(MEAN))
    client = start_server("none", "--model-dir", folder.parent).client
    assert client.load_model("dense").name == "dense"
    weights = folder / "2_Dense" / "model.safetensors"
    weights.symlink_to(weights.rename(tmp_path / "outside"))
    with pytest.raises(ropewalk.PermissionDeniedError):
        client.load_model("dense")


def serve_all(start_server, folder, models, **options):
    (folder / "config.yaml").write_text(json.dumps({"models": models}))
    return start_server("--config", folder / "config.yaml", **options)


@pytest.mark.parametrize("load", ["startup", "on-demand"])
@pytest.mark.parametrize("order", [1, -1])
def test_without_a_name_the_first_model_made_for_the_job_answers(
    start_server, tiny_model, tmp_path, load, order
):
    paths = [
        tiny_model,
        write_tiny_bert(tmp_path / "ranker", ranks=True),
        write_encoder(tmp_path / "encoder"),
        write_decoder(tmp_path / "pooled", sentence_files(MEAN)),
    ]
    models = [{"model": str(path), "load": load} for path in paths[::order]]
    server = serve_all(start_server, tmp_path, models)
    embedder = "encoder" if order == 1 else "pooled"
    assert server.client.embed("a").model == embedder
    if load == "on-demand":
        assert [m.name for m in server.client.list_models() if m.state == "loaded"] == [embedder]
    assert json.loads(post(server, "/v1/embeddings", {"input": "a"}).text)["model"] == embedder
    assert server.client.rerank("a", ["b"]).model == "ranker"
    assert server.client.generate("a", max_tokens=1).model == "tiny"
    assert server.client.tokenize("a") == [ord("a")]


@pytest.mark.parametrize("pooling", [1, None])
def test_a_model_that_was_never_downloaded_is_loaded_to_learn_its_job(
    start_server, tiny_model, tmp_path, pooling
):
    hub = MockHub()
    path = with_keys(tiny_model, tmp_path / "m.gguf", {"llama.pooling_type": pooling})
    hub.files = {"m.gguf": path.read_bytes()}
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_OFFLINE": None}
    models = [str(tiny_model), {"model": REPO, "load": "on-demand"}]
    try:
        client = serve_all(start_server, tmp_path, models, env=env).client
        assert client.embed("a").model == (REPO if pooling else "tiny")
    finally:
        hub.close()
