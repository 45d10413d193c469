"""One server with a CPU and two simulated GPUs. With TEST_REAL_GPU=1, it uses the machine's."""

import pytest

from tests.e2e.support.serving import ANY_GPU, Server


@pytest.fixture(scope="session")
def ops_client():
    env = ANY_GPU | {"SIMT_DEVICES": 2}
    flags = ["--device", "cuda", "--threads", 2, "--tensor-memory", "256MiB"]
    with Server("none", *flags, env=env) as server:
        yield server.client


@pytest.fixture(params=["cpu:0", "cuda:0"])
def run(request, ops_client):
    """Applies an op on one device, and gives a list of arrays."""

    def apply(name, *inputs, **options):
        results = ops_client.apply(name, *inputs, device=request.param, **options)
        results = results if isinstance(results, tuple) else [results]
        assert {result.device for result in results} == {request.param}
        return [result.numpy() for result in results]

    return apply
