"""Compiles the API's .proto files into a descriptor set that ships with the package.

Generated Python code would need a protobuf runtime at least as new as the compiler that pip
happened to pick for the build. Every version can read a descriptor set.
"""

from pathlib import Path

from grpc_tools import protoc
from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTO = HERE.parent.parent / "proto"
DESCRIPTORS = HERE / "src" / "ropewalk" / "api.binpb"

# A source distribution has no proto folder, and carries the result instead.
if sources := sorted(map(str, PROTO.glob("ropewalk/v1/*.proto"))):
    if protoc.main(["protoc", f"-I{PROTO}", f"--descriptor_set_out={DESCRIPTORS}", *sources]):
        raise SystemExit(f"could not compile the .proto files in {PROTO}")
elif not DESCRIPTORS.exists():
    raise SystemExit(f"no .proto files in {PROTO}; build from a full checkout")

setup()
