#!/usr/bin/env bash
# Usage: gpu-check.sh PROGRAM
# Tests and times the CUDA backend on this machine's first GPU. With none, it exits with 77.
set -euo pipefail
program=$1

"$program" --gtest_brief=1

if ! command -v compute-sanitizer >/dev/null; then
  echo "skipped: compute-sanitizer is not installed"
  exit
fi
# One case of each kernel, since a sanitized run is many times slower.
cases='*/Q4_K:*/Q6_K:*/F16:*/4Over1By64F16:*/6Over2By20F32:Normalize.*:Sample.Picks*:*Batched*/qwen2'
for tool in memcheck racecheck synccheck; do
  compute-sanitizer --tool "$tool" --error-exitcode 1 \
    "$program" --no-report --gtest_brief=1 --gtest_filter="$cases"
done
