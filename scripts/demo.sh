#!/usr/bin/env bash
# Usage: demo.sh BINARY MODEL PROMPT
# Serves the model, streams one answer from it, and goes on serving until it is interrupted.
set -euo pipefail
ropewalk=$1
model=$2
prompt=$3
port=${ROPEWALK_GRPC_PORT:-50051}

"$ropewalk" serve "$model" &
server=$!
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

"$ropewalk" generate --server "localhost:$port" --wait 86400 --chat --temperature 0 \
  --max-tokens 120 -- "$prompt" &
client=$!

# A server that cannot start must not leave the client waiting.
finished=
wait -n -p finished "$server" "$client"
[[ $finished == "$client" ]] || exit 0

echo
echo "Still serving. In another terminal, try: $ropewalk chat    Stop with Ctrl-C."
wait "$server"
