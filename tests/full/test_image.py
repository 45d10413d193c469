"""The Dockerfile, built by buildah on a bootstrapped Debian and run in a read-only chroot."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import ropewalk

from tests.deploy.images import build, buildah, container, mounted, slim_base
from tests.deploy.tools import ROOT, free_port, refusal, run
from tests.e2e.support.serving import PATIENCE, force, wait_for
from tests.e2e.support.tiny_model import write_tiny_model


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return slim_base(tmp_path_factory.mktemp("base"))


class Image:
    """An image's files and settings, with the root read-only and tiny.gguf on the volume."""

    def __init__(self, root, config):
        self.root = root
        self.config = config
        self.ports = {name: free_port() for name in ["GRPC", "HTTP", "STATUS"]}
        self.env = dict(each.split("=", 1) for each in config["Env"])
        self.env |= {f"ROPEWALK_{name}_PORT": str(port) for name, port in self.ports.items()}
        self.env |= {"ROPEWALK_HOST": "127.0.0.1", "ROPEWALK_MODEL": "/models/tiny.gguf"}
        self.env |= {"ROPEWALK_THREADS": "1", "ROPEWALK_KV_CACHE_SIZE": "16MiB"}

    def command(self, *words):
        return ["chroot", f"--userspec={self.config['User']}", self.root, *words]

    def healthy(self):
        check = self.command(*self.config["Healthcheck"]["Test"][1:])
        return subprocess.run(check, env=self.env, capture_output=True).returncode == 0

    def serves(self):
        command = self.command(*self.config["Entrypoint"], *self.config["Cmd"])
        assert not self.healthy()
        with subprocess.Popen(command, env=self.env) as server:
            try:
                wait_for(lambda: server.poll() is not None or self.healthy())
                assert Path(f"/proc/{server.pid}").stat().st_uid == 10001
                with ropewalk.Client(f"127.0.0.1:{self.ports['GRPC']}") as client:
                    assert client.generate("a", max_tokens=3, **force(98)).text == "bbb"
            finally:
                server.terminate()
            assert server.wait(PATIENCE) == 0


@contextmanager
def opened(image, scratch):
    config = json.loads(buildah("inspect", "--type=image", image))["Docker"]["config"]
    root, volume = scratch / "root", scratch / "volume"
    root.mkdir()
    with container(image) as name, ExitStack() as mounts:
        files = Path(buildah("mount", name))
        (folder,) = config["Volumes"]
        run("cp", "-a", files / folder[1:], volume)  # as an engine fills a new volume
        write_tiny_model(volume / "tiny.gguf")
        mounts.enter_context(mounted(files, root, "bind,ro"))
        mounts.enter_context(mounted(volume, root / folder[1:]))
        for system in ["dev", "proc", "sys"]:
            mounts.enter_context(mounted(f"/{system}", root / system, "bind,ro"))
        yield Image(root, config)


def test_the_cpu_image_is_small_and_serves(base, tmp_path):
    name = build(ROOT, "cpu", base)
    (listed,) = json.loads(buildah("images", "--json", name))
    print("the CPU image has", listed["size"])
    size, unit = listed["size"].split()
    assert unit == "MB" and float(size) < 150

    with opened(name, tmp_path) as image:
        assert not (image.root / "usr/bin/g++").exists()
        assert "Read-only" in refusal(*image.command("touch", "/tmp/a"), env=image.env)
        run(*image.command("sh", "-c", 'touch "$HF_HOME/a"'), env=image.env)
        image.serves()
