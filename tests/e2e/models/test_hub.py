"""Downloads from a mock hub, and the cache that is shared with huggingface_hub."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path

import gguf
import numpy as np
import pytest
import ropewalk

from tests.e2e.support.mock_hub import MAX_RESPONSE_BYTES, REPO, MockHub
from tests.e2e.support.model_files import fail, finish, inspect, sharded_llama, start, write_gguf
from tests.e2e.support.seeded_folder import with_keys, write_files, write_seeded_folder
from tests.e2e.support.serving import refusal
from tests.e2e.support.tiny_bert import dense_files, sentence_files, write_tiny_bert
from tests.e2e.support.tiny_model import write_tiny_model
from tests.oracle.seeded_models import CASES

GGUF = "my model-Q4_K_M.gguf"


@pytest.fixture
def hub(tmp_path):
    hub = MockHub()
    values = np.random.default_rng(0).random((64, 256), np.float32)
    hub.files = {GGUF: write_gguf(tmp_path / "m.gguf", {"w": values}).read_bytes()}
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_"))
        and not name.lower().endswith("_proxy")
    }
    own = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HOME": str(tmp_path)}
    return inherited | own | {"HF_HUB_DISABLE_TELEMETRY": "1"}


@pytest.fixture
def blobs(tmp_path):
    return tmp_path / "hf" / "hub" / "models--owner--name" / "blobs"


@pytest.fixture
def online(hub, tmp_path):
    """What a server needs in its environment."""
    return {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / "hf", "HF_HUB_OFFLINE": None}


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def run_python(env, call):
    code = f"import huggingface_hub as h; print(h.{call})"
    return Path(subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip())


def fetch(env, model=REPO):
    return Path(inspect(model, env)["path"])


def fetch_with_python(env, name):
    return run_python(env, f"hf_hub_download({REPO!r}, {name!r})")


def leave_partial(hub, blobs, data):
    blobs.mkdir(parents=True)
    (blobs / f"{hub.etag(GGUF)}.incomplete").write_bytes(data)


def test_huggingface_hub_reads_our_cache(hub, env, blobs):
    path = fetch(env)
    assert path.read_bytes() == hub.files[GGUF]
    assert os.readlink(path) == f"../../blobs/{hub.etag(GGUF)}"
    assert fetch_with_python(env | {"HF_HUB_OFFLINE": "1"}, GGUF) == path


def test_we_read_the_cache_of_huggingface_hub(hub, env):
    path = fetch_with_python(env, GGUF)
    assert fetch(env | {"HF_HUB_OFFLINE": "1"}) == fetch(env) == path
    assert len(hub.downloads()) == 1


def test_a_folder_brings_its_shards_and_nothing_needless(hub, env):
    needed = sharded_llama() | {"tokenizer.json": b"{}", "chat_template.jinja": b""}
    hub.files |= needed | {"pytorch_model.bin": b"x", "consolidated.safetensors": b"x"}
    folder = fetch(env)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == needed
    assert fetch(env | {"HF_HUB_OFFLINE": "1"}) == folder
    assert fetch(env, f"{REPO}:q4_k_m") == folder / GGUF


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub, env):
    hub.files = sharded_llama(model_type="mamba")
    assert "mamba" in fail("inspect", REPO, env=env)
    assert hub.downloads() == []


def test_a_tag_brings_every_part_of_a_split_model(hub, env, tmp_path):
    tensors = {f"w{i}": np.full(4, i, np.float32) for i in range(3)}
    write_gguf(tmp_path / "s-Q6_K.gguf", tensors, split_max_tensors=1)
    hub.files |= {f"big/{path.name}": path.read_bytes() for path in tmp_path.glob("s-*")}
    assert inspect(f"{REPO}:Q6_K", env)["tensor_count"] == len(hub.downloads()) == 3
    assert "no GGUF file is tagged Q8_0" in fail("inspect", f"{REPO}:Q8_0", env=env)


def test_the_cache_is_where_the_environment_says(env, tmp_path):
    assert fetch(env | {"HF_HUB_CACHE": "~/c"}).is_relative_to(tmp_path / "c")
    del env["HF_HOME"]
    assert fetch(env).is_relative_to(tmp_path / ".cache/huggingface/hub")
    xdg = {"XDG_CACHE_HOME": str(tmp_path / "x")}
    assert fetch(env | xdg).is_relative_to(tmp_path / "x/huggingface/hub")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_storage(hub, env, tmp_path, source):
    hub.token = "hf_secret"
    error = fail("inspect", REPO, env=env)
    assert "Access is restricted" in error and "set HF_TOKEN" in error
    if source == "file":
        (tmp_path / "hf").mkdir(exist_ok=True)
        (tmp_path / "hf" / "token").write_text("hf_secret\n")
    else:
        env["HF_TOKEN"] = "hf_secret"
    fetch(env)
    assert [r.headers["Authorization"] for r in hub.requests if r.to_storage] == [None]


def test_a_token_cannot_add_a_header_and_is_never_printed(hub, env):
    error = fail("inspect", REPO, env=env | {"HF_TOKEN": "hf_secret\r\nX-Evil: 1"})
    assert "HF_TOKEN holds" in error and "hf_secret" not in error
    assert hub.requests == []


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_a_proxy_is_used_unless_the_host_is_exempt(hub, env, variable):
    # The hub plays the proxy too; a request to a proxy carries the whole URL.
    hub.files = {"config.json": b"{}"}
    env[variable] = hub.url
    fail("inspect", REPO, env=env)
    fail("inspect", REPO, env=env | {"NO_PROXY": "127.0.0.1"})
    assert [r.path.startswith("http://") for r in hub.requests] == [True, False]


def test_offline_mode_sends_nothing(hub, env):
    assert "HF_HUB_OFFLINE" in fail("inspect", REPO, env=env | {"HF_HUB_OFFLINE": "true"})
    assert hub.requests == []


def test_an_unreachable_hub_falls_back_to_the_cache(hub, env):
    path = fetch(env)
    hub.status = 503
    assert fetch(env) == path
    assert "HTTP 503" in fail("inspect", "owner/other", env=env)


def test_a_new_commit_reuses_blobs_and_a_broken_one_leaves_the_old_usable(hub, env):
    fetch(env)
    hub.commit = "b" * 40
    path = fetch(env)
    assert path.parent.name == hub.commit and len(hub.downloads()) == 1
    hub.commit = "c" * 40
    hub.etags[GGUF] = "0" * 64
    assert "checksum mismatch" in fail("inspect", REPO, env=env)
    assert fetch(env | {"HF_HUB_OFFLINE": "1"}) == path


def test_a_connection_that_keeps_breaking_is_resumed(hub, env):
    hub.send = lambda body, write: write(body[:10_000])
    assert fetch(env).read_bytes() == hub.files[GGUF]
    assert hub.downloads() == [None] + [f"bytes={n}0000-" for n in range(1, 7)]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_an_earlier_run_is_resumed(hub, env, blobs, honours_ranges):
    leave_partial(hub, blobs, hub.files[GGUF][:1000])
    hub.honours_ranges = honours_ranges
    assert fetch(env).read_bytes() == hub.files[GGUF]
    assert hub.downloads() == ["bytes=1000-"]


@pytest.mark.parametrize("size", [1000, 1_000_000])
def test_a_damaged_partial_file_is_fetched_again(hub, env, blobs, size):
    leave_partial(hub, blobs, bytes(size))
    assert fetch(env).read_bytes() == hub.files[GGUF]


@pytest.mark.parametrize(("name", "digits"), [("config.json", 40), (GGUF, 64)])
def test_a_wrong_checksum_leaves_nothing_in_the_cache(hub, env, blobs, name, digits):
    if name != GGUF:
        hub.files = sharded_llama()
    hub.etags[name] = "0" * digits
    assert f"{name}: checksum mismatch" in fail("inspect", REPO, env=env)
    assert list(blobs.iterdir()) == []


def test_two_processes_download_once(hub, env):
    sending, release = threading.Event(), threading.Event()

    def send(body, write):
        sending.set()
        release.wait(60)
        write(body)

    hub.send = send
    first = start("inspect", REPO, env=env)
    assert sending.wait(60)
    second = start("inspect", REPO, env=env)
    waiting = second.stderr.readline()
    release.set()
    assert finish(first, 0) == finish(second, 0)
    assert "waiting for another process" in waiting
    assert len(hub.downloads()) == 1


def test_progress_is_shown_unless_it_is_turned_off(env, tmp_path):
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HOME": str(tmp_path / "quiet")}
    assert f"{GGUF}: 100%" in start("inspect", REPO, env=env).communicate()[1]
    assert start("inspect", REPO, env=env | quiet).communicate()[1] == ""


def test_a_hostile_hub_cannot_write_or_read_outside_the_cache(hub, env, tmp_path):
    content = hub.files[GGUF]
    hub.files = {"../../../../../escape.gguf": content, f"{tmp_path}/escape.gguf": content}
    assert "there is no GGUF file" in fail("inspect", REPO, env=env)
    hub.files = {GGUF: content}
    hub.etags[GGUF] = "../../../../escape"
    assert "unusable ETag" in fail("inspect", REPO, env=env)
    hub.etags, hub.commit = {}, "../../../../escape"
    assert "lacks a commit" in fail("inspect", REPO, env=env)
    hub.commit, hub.location = "a" * 40, (tmp_path / "m.gguf").as_uri()
    assert "refused a redirect" in fail("inspect", REPO, env=env)
    hub.location = f"/{REPO}/resolve/main/{GGUF.replace(' ', '%20')}"
    assert "more than 10 redirects" in fail("inspect", REPO, env=env)
    assert list(tmp_path.rglob("escape*")) == []


def test_drafts_and_importance_matrices_are_not_models(hub, env):
    others = ["mtp-m-Q4_K_M", "MTP/m-Q4_K_M", "eagle3-m-Q4_K_M", "dflash-m-F16", "imatrix_m"]
    hub.files = {f"{name}.gguf": hub.files[GGUF] for name in ["m-MTP-Q8_0-imatrix", *others]}
    assert fetch(env).name == "m-MTP-Q8_0-imatrix.gguf"
    assert "no GGUF file is tagged F16" in fail("inspect", f"{REPO}:F16", env=env)
    assert fetch(env, f"{REPO}:dflash-m-F16").name == "dflash-m-F16.gguf"


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"Retry-After": 1},
        lambda: {"Retry-After": formatdate(time.time() + 3, usegmt=True)},
        lambda: {"RateLimit": '"api";r=0;t=1'},
    ],
)
def test_the_wait_that_the_hub_asks_for_is_kept(hub, env, header):
    hub.refusals = [(429, header())]
    began = time.monotonic()
    fetch(env)
    assert time.monotonic() - began > 1


def test_a_wait_of_hours_is_an_error_at_once(hub, env):
    hub.refusals = [(429, {"Retry-After": 7200})]
    assert "asks for a wait of 7200 s" in fail("inspect", REPO, env=env)


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7", "b" * 40])
def test_a_revision_is_fetched_into_the_shared_cache(hub, env, revision):
    hub.revisions = {"v1.0": "b" * 40, "refs/pr/7": "b" * 40}
    path = fetch(env, f"{REPO}@{revision}:Q4_K_M")
    assert path.parent.name == "b" * 40
    offline = env | {"HF_HUB_OFFLINE": "1"}
    assert fetch(offline, f"{REPO}@{revision}") == path
    assert (
        run_python(offline, f"hf_hub_download({REPO!r}, {GGUF!r}, revision={revision!r})") == path
    )
    assert "not in the cache" in fail("inspect", REPO, env=offline)
    assert "Invalid rev id: v2" in fail("inspect", f"{REPO}@v2", env=env)


def test_a_cached_commit_needs_no_hub(hub, env):
    path = fetch(env)
    hub.requests.clear()
    assert fetch(env, f"{REPO}@{hub.commit}") == path and hub.requests == []


def test_a_server_tells_its_commit_and_loads_only_allowed_revisions(
    hub, online, start_server, tiny_model
):
    hub.files = {GGUF: tiny_model.read_bytes()}
    hub.revisions = {"v1": "b" * 40, "v2": "c" * 40, "refs/pr/1": "d" * 40}
    server = start_server(f"{REPO}@v1", "--allowed-hub-models", f"owner/*,{REPO}@v2", env=online)
    assert f"is at commit {'b' * 40}" in server.log
    assert [(m.name, m.commit) for m in server.client.list_models()] == [(REPO, "b" * 40)]
    assert json.loads(server.http("/v1/models").text)["data"][0]["commit"] == "b" * 40
    assert server.client.load_model(f"{REPO}@v2").commit == "c" * 40
    with pytest.raises(ropewalk.PermissionDeniedError):
        server.client.load_model(f"{REPO}@refs/pr/1")


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize(
    ("key", "value"), [("general.architecture", "mamba"), ("tokenizer.ggml.pre", "unheard-of")]
)
def test_a_gguf_file_is_refused_by_its_header(
    hub, online, blobs, tmp_path, key, value, honours_ranges
):
    large = write_tiny_model(tmp_path / "large.gguf", rows=40_000)
    changes = {key: value, "general.description": "x" * (5 << 20)}
    hub.files = {GGUF: with_keys(large, tmp_path / "odd.gguf", changes).read_bytes()}
    hub.honours_ranges = honours_ranges
    assert value in refusal(REPO, env=online)
    assert hub.downloads() == [f"bytes=0-{(4 << 20) - 1}", f"bytes={4 << 20}-{(8 << 20) - 1}"]
    assert not blobs.exists()


def test_a_large_gguf_file_that_passes_is_served(hub, online, start_server, tmp_path):
    hub.files = {GGUF: write_tiny_model(tmp_path / "large.gguf", rows=10_000).read_bytes()}
    assert start_server(REPO, env=online).client.generate("a", max_tokens=1).token_ids


def test_a_weight_type_in_the_last_part_is_refused_before_the_first_is_fetched(
    hub, env, blobs, tmp_path
):
    ternary = (np.zeros((1 << 17, 54), np.uint8), gguf.GGMLQuantizationType.TQ1_0)
    tensors = {"a": np.zeros(2 << 20, np.float32), "b": ternary}
    write_gguf(tmp_path / "s.gguf", tensors, split_max_tensors=1)
    hub.files = {path.name: path.read_bytes() for path in tmp_path.glob("s-*")}
    assert "TQ1_0 is not supported" in fail("inspect", REPO, env=env)
    assert not blobs.exists()


@pytest.mark.parametrize(
    ("files", "changes", "words"),
    [
        ({"tokenizer.json": {"model": {"type": "Unigram"}}}, {}, "Unigram"),
        ({"adapter_config.json": {}}, {}, "adapters are not supported"),
        ({}, {"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "'dynamic'"),
    ],
)
def test_a_folder_is_refused_before_its_weights(hub, online, tmp_path, files, changes, words):
    folder = write_seeded_folder(tmp_path / "model", "llama2", **changes)
    hub.files = files_of(write_files(folder, files))
    assert words in refusal(REPO, env=online)
    assert hub.downloads() == []


@pytest.mark.parametrize("case", CASES)
def test_the_check_passes_every_architecture(hub, online, start_server, tmp_path, case):
    hub.files = files_of(write_seeded_folder(tmp_path / "model", case))
    start_server(REPO, env=online)


def test_an_encoder_is_checked_before_its_weights_too(hub, online, start_server, tmp_path):
    folder = write_tiny_bert(tmp_path / "model")
    files = files_of(folder)
    config = json.loads(files["config.json"]) | {"num_attention_heads": 5}
    hub.files = files | {"config.json": json.dumps(config).encode()}
    assert "5 equal heads" in refusal(REPO, env=online | {"HF_HUB_CACHE": str(tmp_path / "other")})
    assert hub.downloads() == []
    hub.files = files
    assert start_server(REPO, env=online).client.embed("rope").vectors.any()


def test_a_folder_brings_its_modules(hub, env, tmp_path):
    hub.files = files_of(write_files(write_tiny_bert(tmp_path / "model"), dense_files({})))
    assert files_of(fetch(env)) == hub.files


@pytest.mark.parametrize("writer", ["ropewalk", "snapshot_download", "hf_hub_download"])
def test_a_partial_snapshot_is_refused_offline_and_completed_online(hub, env, tmp_path, writer):
    files = sentence_files({"pooling_mode_cls_token": True})
    hub.files = files_of(write_tiny_bert(tmp_path / "model", files=files))
    kept = ["config.json", "tokenizer.json", "model.safetensors"]
    if writer == "ropewalk":
        (fetch(env) / "modules.json").unlink()
    elif writer == "snapshot_download":
        run_python(env, f"snapshot_download({REPO!r}, allow_patterns={kept})")
    else:
        for name in kept:
            fetch_with_python(env, name)
    offline = env | {"HF_HUB_OFFLINE": "1"}
    assert "modules.json" in fail("inspect", REPO, env=offline)
    assert fetch(env) == fetch(offline)


def test_a_chat_model_s_snapshot_is_refused_if_known_to_be_partial(hub, env, blobs):
    hub.files = sharded_llama() | {"generation_config.json": b"{}"}
    (fetch(env) / "generation_config.json").unlink()
    offline = env | {"HF_HUB_OFFLINE": "1"}
    assert "generation_config.json: the cached copy lacks it" in fail("inspect", REPO, env=offline)
    shutil.rmtree(blobs.parent / "listings")
    process = start("inspect", REPO, env=offline)
    assert "taken to have no generation_config.json" in process.communicate()[1]
    assert process.returncode == 0


def test_a_file_of_over_50_gb_comes_in_ranges(hub, env, blobs):
    hub.sizes[GGUF], hub.etags[GGUF] = MAX_RESPONSE_BYTES + 1000, "not-a-digest"
    leave_partial(hub, blobs, hub.files[GGUF])
    os.truncate(
        blobs / "not-a-digest.incomplete", MAX_RESPONSE_BYTES
    )  # a hole, which takes no room
    hub.honours_ranges = False
    assert f"fetch it with `hf download {REPO}" in fail("inspect", REPO, env=env)
    hub.honours_ranges = True
    path = fetch(env)
    assert path.stat().st_size == hub.sizes[GGUF]
    path.resolve().unlink()
