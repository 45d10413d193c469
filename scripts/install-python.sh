#!/usr/bin/env bash
# Usage: install-python.sh VENV REQUIREMENTS
# Brings a virtual environment up to date with the requirements and the Python client.
set -euo pipefail
venv=$1
requirements=$2

wanted=$(find tests/requirements*.txt proto client/python -type f \
  -not -path '*/build/*' -not -path '*.egg-info/*' -not -name '*.pyc' -print0 |
  sort -z | xargs -0 cat | sha256sum)
[[ -f $venv/installed && $(<"$venv/installed") == "$wanted" ]] && exit 0

python3 -m venv "$venv"
"$venv/bin/pip" install --quiet -r "$requirements" ./client/python
echo "$wanted" >"$venv/installed"
