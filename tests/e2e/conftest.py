"""Tiny models, and the real binary serving them. Every server must exit cleanly at the end."""

import threading
from contextlib import ExitStack

import pytest

from tests.e2e.support.mock_hub import REPO, MockHub
from tests.e2e.support.serving import PATIENCE, Server
from tests.e2e.support.tiny_model import BPE, SPM, write_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny.gguf", BPE)


@pytest.fixture(scope="session")
def tiny_spm_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny-spm.gguf", SPM)


@pytest.fixture(scope="session")
def server(tiny_model):
    """Shared by all tests. One that reads counters or stops its server uses start_server."""
    with Server(tiny_model) as running:
        yield running


@pytest.fixture(scope="session")
def spm_server(tiny_spm_model):
    with Server(tiny_spm_model) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def start_server():
    """Takes the arguments of `Server`, and stops what it started when the test ends."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(*args, **options))


@pytest.fixture
def start_download(start_server, tiny_model, tmp_path):
    """Returns a server in the middle of a download, and the event that lets the rest through."""
    hub, halfway, release = MockHub(), threading.Event(), threading.Event()

    def send(body, write):
        write(body[:1000])
        halfway.set()
        release.wait(2 * PATIENCE)
        write(body[1000:])

    def start(*flags, **options):
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_OFFLINE": None}
        server = start_server(REPO, *flags, env=env, ready=False, **options)
        assert halfway.wait(PATIENCE)
        return server, release

    hub.files, hub.send = {"tiny-Q4_K_M.gguf": tiny_model.read_bytes()}, send
    yield start
    release.set()
    hub.close()
