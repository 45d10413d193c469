"""Several models in one server, loaded and unloaded while it runs."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import ropewalk

from tests.e2e.support.mock_hub import REPO, MockHub
from tests.e2e.support.model_files import fail
from tests.e2e.support.serving import ENDLESS, environment, wait_for
from tests.e2e.support.tiny_model import write_tiny_model

REQUEST = {"prompt": "a", "max_tokens": 8, "seed": 1, "ignore_eos": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Models a, b and c, and a cut one, with a model that is outside and links that lead to it."""
    outside = write_tiny_model(tmp_path_factory.mktemp("outside") / "private.gguf")
    folder = tmp_path_factory.mktemp("folder")
    for seed, name in enumerate("abc"):
        write_tiny_model(folder / f"{name}.gguf", seed=seed, context=4096)
    (folder / "cut.gguf").write_bytes(outside.read_bytes()[:-1000])
    (folder / "link.gguf").symlink_to(outside)
    (folder / "door").symlink_to(outside.parent)
    (folder / "nest").mkdir()
    (folder / "nest" / "model.safetensors").symlink_to(outside)
    return folder


def config(folder, *models):
    path = folder / "config.yaml"
    path.write_text(json.dumps({"models": models}, default=str))
    return ["--config", path]


def states(server):
    return {model.name: model.state for model in server.client.list_models()}


def test_each_model_answers_as_it_does_alone(start_server, folder, tmp_path):
    second = {"model": folder / "b.gguf", "model-name": 'two"\\', "max-context": 64}
    both = start_server(*config(tmp_path, folder / "a.gguf", second))
    alone = start_server(folder / "b.gguf", "--max-context", 64)
    answer = both.client.generate(**REQUEST, model='two"\\')
    assert answer.choices == alone.client.generate(**REQUEST).choices
    assert answer.choices != both.client.generate(**REQUEST).choices

    with both.client.stream(**ENDLESS, model="a") as stream:
        next(stream)
        assert both.metric("model_kv_cache_usage_ratio", model="a") > 0
        assert both.metric("model_sequences_running", model='two"\\') == 0
    sizes = [model.memory_bytes for model in both.client.list_models()]
    assert both.metric("model_memory_bytes") == sum(sizes) > 128 << 20


def test_loading_is_off_unless_enabled(server, tiny_model):
    for call in (server.client.load_model, server.client.unload_model):
        with pytest.raises(ropewalk.PermissionDeniedError, match="--model-dir"):
            call(tiny_model.name)


def test_loading_is_confined_to_the_folder(start_server, folder):
    server = start_server("none", "--model-dir", folder)
    assert server.http("/readyz").status == 200
    private = (folder / "link.gguf").resolve()
    relative = f"../{private.parent.name}/private.gguf"
    for source in (
        private,
        relative,
        "../absent",
        "link.gguf",
        "door/private.gguf",
        "door/absent",
        "nest",
    ):
        with pytest.raises(ropewalk.PermissionDeniedError, match="outside --model-dir"):
            server.client.load_model(str(source))
    with pytest.raises(ropewalk.NotFoundError, match="not in --model-dir"):
        server.client.load_model(REPO)
    with pytest.raises(ropewalk.NotFoundError, match="no model"):
        server.client.generate("a")

    assert server.client.load_model("a.gguf", max_context=50).max_context == 50
    server.client.load_model(str(folder / "b.gguf"), quantize="q8_0")
    server.client.unload_model("a")
    assert states(server) == {"b": "loaded"} and server.client.generate(**REQUEST).model == "b"


def test_only_allowed_hub_ids_are_fetched(start_server, tiny_model, tmp_path):
    hub = MockHub()
    hub.files = {"tiny-Q4_K_M.gguf": tiny_model.read_bytes()}
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_OFFLINE": None}
    server = start_server("none", "--allowed-hub-models", "a/b, owner/*", env=env)
    for source in ("a/bc", "owners/name", "owner/../a/c", "owner/*", "owner/name:../x", tiny_model):
        with pytest.raises(ropewalk.PermissionDeniedError):
            server.client.load_model(str(source))
    assert not hub.requests
    assert server.client.load_model(f"{REPO}:Q4_K_M").name == f"{REPO}:Q4_K_M"
    hub.close()


def test_swaps_drop_no_call_and_a_failed_one_changes_nothing(start_server, folder):
    server = start_server(folder / "a.gguf", "--model-name", "m", "--model-dir", folder)
    client, done, seen = server.client, threading.Event(), {}
    long_request = REQUEST | {"max_tokens": 3000, "top_logprobs": 20}
    expected = client.generate(**long_request)

    def call_until_done():
        while not done.is_set():
            answer = client.generate(**REQUEST, model="m")
            assert seen.setdefault(answer.fingerprint, answer.choices) == answer.choices

    small_window = {"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": 1024}
    slow = ropewalk.Client(server.address, max_retries=0, channel_options=small_window)
    with slow, ThreadPoolExecutor(3) as pool:
        stream = slow.stream(**long_request)
        next(stream)
        callers = [pool.submit(call_until_done) for _ in range(3)]
        try:
            for source in ("b.gguf", "c.gguf"):
                fingerprint = client.load_model(source, name="m").fingerprint
                wait_for(lambda new=fingerprint: new in seen)
            with pytest.raises(ropewalk.RopewalkError, match=r"cut\.gguf"):
                client.load_model("cut.gguf", name="m")
            assert client.generate(**REQUEST).fingerprint == fingerprint
        finally:
            done.set()
        assert [caller.exception() for caller in callers] == [None] * 3
        wait_for(lambda: server.metric("models_loaded") == 2)
        assert stream.result().choices == expected.choices
    wait_for(lambda: server.metric("models_loaded") == 1)
    assert server.metric("model_loads_total", outcome="failed") == 1


def test_models_load_on_first_use_and_share_the_budget(start_server, folder, tmp_path):
    models = config(tmp_path, *(folder / f"{name}.gguf" for name in "abc"))
    budget = ["--memory-budget", "160MiB"]  # for two KV caches of 64 MiB
    assert "does not fit" in fail("serve", *models, *budget, env=environment())

    server = start_server(*models, *budget, "--load", "on-demand")
    assert states(server) == dict.fromkeys("abc", "standby")
    with ThreadPoolExecutor(4) as pool:
        first = list(pool.map(lambda _: server.client.generate(**REQUEST, model="a"), range(4)))
    assert server.metric("model_loads_total") == 1
    assert server.client.tokenize("a", model="b") == [97]
    server.client.generate(**REQUEST, model="c")
    assert states(server) == {"a": "standby", "b": "loaded", "c": "loaded"}
    assert server.metric("model_memory_bytes") <= server.metric("memory_budget_bytes") == 160 << 20
    again = server.client.generate(**REQUEST, model="a")
    assert (again.choices, again.fingerprint) == (first[0].choices, first[0].fingerprint)


@pytest.mark.parametrize(("size", "ever_fits"), [("1GiB", False), ("128MiB", True)])
def test_nothing_is_unloaded_for_a_model_that_would_still_not_fit(
    start_server, folder, tmp_path, size, ever_fits
):
    (tmp_path / "models.yaml").write_text(
        f"models:\n- model: {folder}/a.gguf\n- model: {folder}/b.gguf\n  load: on-demand\n"
        f"- model: {folder}/c.gguf\n  load: on-demand\n  kv-cache-size: {size}\n"
    )
    server = start_server("--config", tmp_path / "models.yaml", "--memory-budget", "160MiB")
    server.client.generate(**REQUEST, model="b")
    with pytest.raises(ropewalk.ResourceExhaustedError) as refusal:
        server.client.generate(**REQUEST, model="c")
    assert (refusal.value.retry_after is not None) == ever_fits
    assert states(server) == {"a": "loaded", "b": "loaded", "c": "standby"}


def test_an_idle_model_unloads_and_comes_back(start_server, folder, tmp_path):
    path = shutil.copy(folder / "a.gguf", tmp_path)
    server = start_server(path, "--idle-unload", "1s")
    expected = server.client.generate(**REQUEST).choices
    wait_for(lambda: server.metric("models_loaded") == 0)
    assert server.http("/readyz").status == 200

    shutil.copy(folder / "cut.gguf", path)
    with pytest.raises(ropewalk.UnavailableError, match="could not be loaded"):
        server.client.generate(**REQUEST)
    shutil.copy(folder / "a.gguf", path)
    assert server.client.generate(**REQUEST).choices == expected
