"""Downloads from a mock hub, and the cache that is shared with huggingface_hub."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.mock_hub import REPO, MockHub
from tests.e2e.model_files import fail, finish, inspect, sharded_llama, start, write_gguf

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


def fetch(env, model=REPO):
    return Path(inspect(model, env)["path"])


def fetch_with_python(env, name):
    code = f"import huggingface_hub as h; print(h.hf_hub_download({REPO!r}, {name!r}))"
    return Path(subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip())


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
