#!/usr/bin/env bash
# Usage: install-packages.sh GROUP...
# Installs the Debian packages that the groups need, if any is missing.
set -euo pipefail

declare -A groups=(
  [build]="ca-certificates ccache cmake g++ grpc-proto libabsl-dev libboost-dev libcli11-dev
    libcurl4-openssl-dev libeigen3-dev libfmt-dev libgrpc++-dev libhwy-dev libkissfft-dev
    libnghttp2-dev libpcre2-dev libprotobuf-dev libspdlog-dev libssl-dev libutf8proc-dev
    libxxhash-dev libyaml-cpp-dev ninja-build nlohmann-json3-dev pkg-config prometheus-cpp-dev
    protobuf-compiler protobuf-compiler-grpc zlib1g-dev"
  [test]="curl libbenchmark-dev libboost-context-dev libgmock-dev libgtest-dev liblapack3 openssl
    patchelf python3 python3-venv"
  [full]="buildah debootstrap dpkg-dev file g++-aarch64-linux-gnu git iproute2 nginx-light
    prometheus qemu-user"
  [fuzz]="clang-19 libclang-rt-19-dev"
  [package]="dpkg-dev file"
  [lint]="clang-format-19 clang-tidy-22 git shellcheck"
)

if ! command -v dpkg-query >/dev/null; then
  for group in "$@"; do
    echo "Not Debian or Ubuntu; this needs the equivalents of: ${groups[$group]}" >&2
  done
  exit 0
fi

missing=()
for group in "$@"; do
  for package in ${groups[$group]}; do
    if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null; then
      missing+=("$package")
    fi
  done
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
