#!/usr/bin/env bash
# Succeeds if the server in this container is ready. The image has no HTTP client but bash.
set -euo pipefail

exec 3<>"/dev/tcp/127.0.0.1/${ROPEWALK_STATUS_PORT:?}"
printf 'GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n' >&3
read -r -t 4 _ status _ <&3
[[ $status == 200 ]]
