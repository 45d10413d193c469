"""Builds and runs images with buildah, which needs no engine and here no registry."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.deploy.tools import run, tool

BASE = "localhost/ropewalk-test-base"
LEFT_OUT = ["usr/share/doc", "usr/share/info", "usr/share/locale", "usr/share/man"]


def buildah(*args):
    if os.geteuid() != 0:
        pytest.skip("debootstrap and buildah's chroot need root")
    return run(tool("buildah"), *args, env=os.environ | {"BUILDAH_ISOLATION": "chroot"}).strip()


@contextmanager
def container(image):
    name = buildah("from", "--pull-never", image)
    try:
        yield name
    finally:
        buildah("rm", name)


def slim_base(scratch):
    """An image like debian:12-slim. It is kept, so that later runs reuse the layers above it."""
    if BASE in buildah("images", "--format", "{{.Name}}").split():
        return BASE
    root = scratch / "root"
    run(tool("debootstrap"), "--variant=minbase", "bookworm", root)
    for folder in [*LEFT_OUT, "var/cache/apt", "var/lib/apt/lists"]:
        shutil.rmtree(root / folder)
        (root / folder).mkdir()
    (root / "etc/dpkg/dpkg.cfg.d/slim").write_text(
        "".join(f"path-exclude /{folder}/*\n" for folder in LEFT_OUT)
    )
    with container("scratch") as name:
        buildah("add", name, root, "/")
        buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", name)
        buildah("commit", name, BASE)
    return BASE


def build(context, target, base, *options):
    """CMAKE_FLAGS and ROPEWALK_TEST_BUILDAH_FLAGS let the build use a compiler cache."""
    image = f"localhost/ropewalk-test-{target}"
    buildah(
        *["build", "--format=docker", "--layers", "--pull-never", f"--target={target}"],
        *[f"--tag={image}", f"--build-arg=BASE_IMAGE={base}"],
        f"--build-arg=CMAKE_FLAGS={os.environ.get('CMAKE_FLAGS', '')}",
        *shlex.split(os.environ.get("ROPEWALK_TEST_BUILDAH_FLAGS", "")),
        *options,
        context,
    )
    return image


@contextmanager
def mounted(source, target, options="bind"):
    run("mount", "-o", options, source, target)
    try:
        yield
    finally:
        subprocess.run(["umount", target], check=True)
