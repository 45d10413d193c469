"""Three replicas behind nginx lose no stream to a rolling restart or to kill -9."""

import random
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import ropewalk
from ropewalk._retries import _died_with_the_call

from tests.e2e.support.serving import PATIENCE, Server, wait_for
from tests.e2e.support.tiny_model import write_tiny_model

STREAMS, CLIENTS = 2000, 48
BESIDE_THE_KILL = range(3 * STREAMS // 5, 4 * STREAMS // 5)

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream replicas {{ {servers} }}
  server {{
    listen {address} http2;
    client_max_body_size 8m;
    location / {{ grpc_pass grpc://replicas; grpc_connect_timeout 2s; grpc_read_timeout 1h; }}
  }}
}}
"""


@contextmanager
def nginx(folder, upstreams):
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    servers = " ".join(f"server {one} max_fails=0;" for one in upstreams)
    (folder / "nginx.conf").write_text(NGINX.format(servers=servers, address=address))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as proxy:
        try:
            yield address
        finally:
            proxy.terminate()


def make_request(number):
    rng = random.Random(number)
    long = number % 20 == 0  # the others are often over before their first piece has been read
    longest = 4000 if number in BESIDE_THE_KILL else 1000
    return {
        "token_ids": [rng.randrange(256) for _ in range(rng.randint(1, 40))],
        "max_tokens": longest if long else rng.randint(20, 120),
        "n": rng.choice([1, 1, 1, 3]),
        "seed": rng.choice([None, number]),
        "stop": rng.choice([None, "ab" if long else "~"]),
        "ignore_eos": True,
    }


def test_no_stream_is_lost_or_changed(tmp_path):
    model = write_tiny_model(tmp_path / "tiny.gguf")
    with ExitStack() as stack:

        def replica(port=0):
            flags = ["--grpc-port", port, "--drain-timeout", PATIENCE]
            return stack.enter_context(Server(model, *flags))

        replicas = [replica() for _ in range(3)]
        address = stack.enter_context(nginx(tmp_path, [one.address for one in replicas]))
        client = stack.enter_context(ropewalk.Client(address, timeout=PATIENCE))
        client.wait_until_ready()
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        # Streams are let in a share at a time, so that each disturbance meets traffic.
        tickets = threading.Semaphore(0)
        stack.callback(tickets.release, STREAMS)

        def read(number):
            tickets.acquire()
            stream = client.stream(**make_request(number))
            return stream.result(), stream.resumes

        calls = [pool.submit(read, number) for number in range(STREAMS)]
        for index, victim in enumerate(replicas):
            tickets.release(STREAMS // 5)
            wait_for(lambda victim=victim: victim.metric("sequences_running") > 0)
            victim.stop()
            replicas[index] = replica(victim.address.split(":")[1])
        tickets.release(STREAMS // 5)
        calls[BESIDE_THE_KILL[-1]].result()  # by now, those that run are long and under way
        victim = max(replicas, key=lambda one: one.metric("sequences_running"))
        victim.kill()
        replica(victim.address.split(":")[1])
        tickets.release(STREAMS // 5)
        answers, resumes = zip(*(call.result() for call in calls), strict=True)

        single = replica().client

        def alone(number):
            return single.generate(**make_request(number) | {"seed": answers[number].seed})

        for answer, expected in zip(answers, pool.map(alone, range(STREAMS)), strict=True):
            assert answer.choices == expected.choices
            assert answer.usage.completion_tokens == expected.usage.completion_tokens
        print(f"{len(answers)} streams equal; {sum(map(bool, resumes))} went on elsewhere")
        assert any(resumes), "the kill met no open stream"


def test_a_proxys_error_page_is_no_death_of_a_replica(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            nginx(tmp_path, [f"127.0.0.1:{deaf.getsockname()[1]}"]) as address,
            ropewalk.Client(address, max_retries=0) as client,
            ThreadPoolExecutor(16) as pool,
        ):
            # gRPC has two ways to report the page, and takes the second once in about fifty.
            calls = [pool.submit(lambda: client.stream("a").result()) for _ in range(2000)]
            errors = [call.exception() for call in calls]
    assert {str(error) for error in errors if _died_with_the_call(error)} == set()
