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
ruff format --check
ruff check
files '*.py' ':!tests' | xargs -0 mypy
buf format --diff --exit-code proto
buf lint proto
deploy/api-image.sh check
files '*.sh' .ci/run | xargs -0 shellcheck
files '*.cc' '*.cu' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p "$build" --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
echo "Format, lint and types are clean."
