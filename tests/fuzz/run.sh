#!/usr/bin/env bash
# Usage: run.sh BUILD_FOLDER SECONDS TARGET...
# Runs libFuzzer targets in turn. The corpus grows in BUILD_FOLDER/fuzz/TARGET, and a finding is
# left there; once it is fixed, keep it in tests/fuzz/findings/TARGET.
set -euo pipefail
build=$1
seconds=$2
shift 2

for target in "$@"; do
  folder=$build/fuzz/$target
  mkdir -p "$folder"
  if ! ROPEWALK_FUZZ_FOLDER=$folder "$build/bin/${target}_fuzzer" "$folder/corpus" \
    -dict="$folder/words" -artifact_prefix="$folder/" -max_total_time="$seconds" -max_len=8192 \
    -timeout=60 -print_final_stats=1 2>"$folder/log"; then
    tail -n 60 "$folder/log"
    exit 1
  fi
  echo "$target: $(grep '^Done ' "$folder/log")"
done
