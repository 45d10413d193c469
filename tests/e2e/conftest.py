"""Tiny models, and the real binary serving them. Every server must exit cleanly at the end."""

from contextlib import ExitStack

import pytest

from tests.e2e.serving import Server
from tests.e2e.tiny_model import BPE, SPM, write_tiny_model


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
