"""A server for each device: the CPU, and the SIMT executor or, with TEST_REAL_GPU=1, a GPU."""

import numpy as np
import pytest
import ropewalk

from tests.e2e.support.serving import ANY_GPU, Server


class Device:
    """Calling it applies an op on one device, and gives arrays."""

    def __init__(self, server, name):
        self.client = server.client
        self.name = name
        self.simulated = name != "cpu"

    def __call__(self, op, *inputs, **options):
        ops = self.client.op_list(device=self.name)
        return ops.numpy(ops.apply(op, *inputs, **options))

    def refuses(self, message, op, *inputs, **options):
        with pytest.raises(ropewalk.InvalidArgumentError, match=f"{op}.*{message}"):
            self(op, *inputs, **options)


def start(model, name):
    return Server(model, "--device", name, "--threads", 2, env=ANY_GPU)


@pytest.fixture(scope="session")
def cpu():
    with start("none", "cpu") as server:
        yield Device(server, "cpu")


@pytest.fixture(scope="session")
def cuda():
    with start("none", "cuda") as server:
        yield Device(server, "cuda")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def device_with_model(request, tiny_model):
    """Apart from the others, since a model's memory slows every simulated launch."""
    with start(tiny_model, request.param) as server:
        yield Device(server, request.param)


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))
