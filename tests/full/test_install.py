"""What users install, from a clone of the last commit and with nothing of the checkout in reach."""

import os
import shutil
import sys

import pytest

from tests.deploy.images import buildah, container, slim_base
from tests.deploy.tools import ROOT, refusal, run, tool
from tests.e2e.support.serving import Server
from tests.e2e.support.tiny_model import write_tiny_model

URL = ROOT.as_uri()

PYTHON_USER = """
import sys, numpy, ropewalk
assert ropewalk.__file__.startswith(sys.prefix)
with ropewalk.Client(sys.argv[1]) as client:
    print(client.generate("a", max_tokens=3, temperature=0, logit_bias={98: 100}).text)
    print(client.apply("sum", numpy.arange(4, dtype="float32")).numpy())
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with `prefix` and `packages`. The clone that they came from is gone."""
    folder = tmp_path_factory.mktemp("installed")
    clone = folder / "clone"
    run(tool("git"), "clone", "--quiet", URL, clone)
    env = os.environ | {"CCACHE_BASEDIR": str(clone), "CCACHE_NOHASHDIR": "1"}
    run("make", "build", cwd=clone, env=env)
    run("cmake", "--install", clone / "build", "--prefix", folder / "first-prefix")
    run("cmake", "--build", clone / "build", "--target", "package", env=env)
    (clone / "build/packages").rename(folder / "packages")
    (folder / "first-prefix").rename(folder / "prefix")
    shutil.rmtree(clone)
    write_tiny_model(folder / "tiny.gguf")
    return folder


@pytest.fixture(scope="module")
def server(installed):
    # The launcher drops the path of the checkout's own binary, which comes next.
    launcher = ["sh", "-c", f'cd / && exec {installed}/prefix/bin/ropewalk "$@"']
    with Server(installed / "tiny.gguf", launcher=launcher) as running:
        assert os.readlink(f"/proc/{running.process.pid}/exe").startswith(str(installed))
        yield running


def test_a_separate_cmake_project_links_the_client(installed, server, tmp_path):
    project = shutil.copytree(ROOT / "tests/deploy/consumer", tmp_path / "project")
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={installed / 'prefix'}", cwd=project)
    run("cmake", "--build", "build", cwd=project)
    assert run(project / "build/consumer", server.address).split() == ["bbb", "6"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_client_installs_and_runs(server, tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python = [tmp_path / "venv/bin/python", "-I"]
    wanted = f"git+{URL}#subdirectory=client/python"
    if source == "wheel":
        run(*python, "-m", "pip", "wheel", "--no-deps", wanted, cwd=tmp_path)
        (wanted,) = tmp_path.glob("ropewalk-*-py3-none-any.whl")
    run(*python, "-m", "pip", "install", "--no-compile", wanted, cwd=tmp_path)
    assert run(*python, "-c", PYTHON_USER, server.address, cwd=tmp_path).split() == ["bbb", "6.0"]


def test_the_debs_install_and_serve_on_a_bare_debian(installed, tmp_path):
    with container(slim_base(tmp_path)) as name:

        def inside(script):
            return buildah("run", f"--volume={installed}:/given:ro", name, "sh", "-ec", script)

        install = "apt-get install -qq --no-install-recommends"
        inside(f"apt-get update -qq; {install} /given/packages/ropewalk_*.deb")
        answer = inside(
            "ropewalk generate a --model /given/tiny.gguf --max-tokens 3 --temperature 0 "
            "--logit-bias 98=100"
        )
        assert answer == "bbb"
        inside(f"{install} --simulate /given/packages/libropewalk-dev_*.deb")
        inside("apt-get purge -qq ropewalk; test ! -e /usr/bin/ropewalk")


def test_the_api_check_notices_a_removed_field(tmp_path):
    shutil.copytree(ROOT / "proto", tmp_path / "proto")
    (tmp_path / "deploy").mkdir()
    script = shutil.copy(ROOT / "deploy/api-image.sh", tmp_path / "deploy")
    env = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    run(script, "check", env=env)

    api = tmp_path / "proto/ropewalk/v1/generation.proto"
    api.write_text(api.read_text().replace("bool ignore_eos = 9;", ""))
    for action in ["check", "refresh"]:
        assert "ignore_eos" in refusal(script, action, env=env)
