#!/usr/bin/env bash
# The GitHub Action's one step. Its inputs come as variables, so that none is read as shell.
set -euo pipefail

arguments=()
# add_lines PREFIX TEXT adds an argument for each line that is not blank.
add_lines() {
  local line
  while read -r line; do
    line=${line%$'\r'}
    [[ -z $line ]] || arguments+=("$1$line")
  done <<<"$2"
}

program=${GATE_BINARY:-$RUNNER_TEMP/gpucompat-bin/gpucompat}
if [[ -z ${GATE_BINARY:-} && -n ${GATE_WHEEL:-} ]]; then
  folder=$(mktemp -d "$RUNNER_TEMP/gpucompat-wheel.XXXXXX")
  python3 -m pip install --quiet --no-deps --only-binary :all: --target "$folder" -- "$GATE_WHEEL" >&2 ||
    exit 4
  program=$folder/bin/gpucompat
fi

reports=$(mktemp -d "$RUNNER_TEMP/gpucompat.XXXXXX")
add_lines --fleet= "${GATE_FLEET:-}"
add_lines --pool= "${GATE_POOLS:-}"
add_lines --server= "${GATE_SERVER:-}"
add_lines "" "${GATE_ARGUMENTS:-}"
if [[ " ${arguments[*]} " != *" --since"[=\ ]* ]]; then
  base=$("$(dirname "$(readlink -f "$0")")/base.sh" "$program")
  add_lines --since= "$base"
fi
arguments+=(--format github --report "sarif=$reports/gate.sarif" --report "junit=$reports/gate.xml"
  --report "json=$reports/gate.json" --report "markdown=$reports/gate.md")
add_lines "" "${GATE_PATHS:-}"
add_lines "" "${GATE_TERMS:-}"
if [[ -n ${GATE_CREDENTIAL:-} ]]; then
  GPUCOMPAT_CREDENTIAL_FILE=$(mktemp "$RUNNER_TEMP/gpucompat-credential.XXXXXX")
  export GPUCOMPAT_CREDENTIAL_FILE
  trap 'rm -f "$GPUCOMPAT_CREDENTIAL_FILE"' EXIT
  printf '%s\n' "$GATE_CREDENTIAL" >"$GPUCOMPAT_CREDENTIAL_FILE"
fi

status=0
"$program" gate "${arguments[@]}" || status=$?
if [[ -f $reports/gate.md ]]; then
  cat "$reports/gate.md" >>"$GITHUB_STEP_SUMMARY"
  verdict=$(sed -n '1s/^## gpucompat gate: \([a-z]*\).*/\1/p' "$reports/gate.md")
  printf 'verdict=%s\nreports=%s\n' "$verdict" "$reports" >>"$GITHUB_OUTPUT"
fi
exit "$status"
