#!/usr/bin/env bash
# Usage: lint.sh lint|format BUILD_FOLDER
set -euo pipefail
build=$2

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

if [[ $1 == format ]]; then
  files '*.h' '*.c' '*.cc' '*.cu' | xargs -0 clang-format-19 -i
  ruff format
  buf format --write proto
  exit
fi

files '*.h' '*.c' '*.cc' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
python3 scripts/check_layers.py
ruff format --check
ruff check
files '*.py' ':!tests' | xargs -0 mypy
buf format --diff --exit-code proto
buf lint proto
deploy/api-image.sh check
files '*.sh' .ci/run | xargs -0 shellcheck
# What the compiler was given, which is mostly batches of files. Generated code is not ours to lint.
grep -oP '"file": "\K[^"]+' "$build/compile_commands.json" | grep -v '[.]pb[.]cc$' | sort -u |
  xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy-22 -p "$build" --config-file=.clang-tidy --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
echo "Format, lint and types are clean."
