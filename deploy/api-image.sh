#!/usr/bin/env bash
# Usage: api-image.sh check|refresh
# proto/api.binpb is an image of the released API. `check` fails if the .proto files would break its
# clients; `refresh` makes the same check, and then records them as released.
set -euo pipefail
cd "$(dirname "$0")/.."
image=proto/api.binpb

case ${1:-} in
  check) buf breaking proto --against "$image" ;;
  refresh)
    [[ ! -f $image ]] || buf breaking proto --against "$image"
    buf build proto --exclude-source-info --output "$image"
    ;;
  *)
    echo "usage: $0 check|refresh" >&2
    exit 2
    ;;
esac
