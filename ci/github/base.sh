#!/usr/bin/env bash
# Usage: base.sh GPUCOMPAT
# For the GitHub Action: prints the commit to give `gate --since`, if any, and fetches it if the
# clone lacks it.
set -euo pipefail

do_without() {
  echo "::notice::gpucompat does not report what this change takes away: $1" >&2
  exit 0
}

give_up() {
  echo "::error::gpucompat cannot fetch the commit to compare with. Check out with" \
    "'fetch-depth: 0', or give the Action 'base: off'." >&2
  exit 4
}

is_shallow() { [[ $(git rev-parse --is-shallow-repository) == true ]]; }

# commit REVISION prints its id.
commit() {
  git rev-parse --quiet --verify --end-of-options "$1^{commit}" && return
  local depth=()
  if is_shallow; then depth=(--depth=1); fi
  git fetch --quiet --no-tags "${depth[@]}" -- origin "$1" >&2 || give_up
  git rev-parse --verify 'FETCH_HEAD^{commit}'
}

base=${GATE_BASE:-}
[[ $base != off && -n $base${GATE_PULL_BASE:-} ]] || exit 0
[[ $("$1" gate --help) == *--since* ]] || do_without "this gpucompat is too old for --since"
folders=()
while read -r path; do
  path=${path%$'\r'}
  [[ -n $path ]] || continue
  folder=$path name=.
  [[ -d $path ]] || folder=$(dirname -- "$path") name=$(basename -- "$path")
  # Such as a built image, which --since refuses.
  git -C "$folder" ls-files --error-unmatch -- "$name" &>/dev/null ||
    do_without "git does not track $path"
  folders+=("$folder")
done <<<"${GATE_PATHS:-.}"
cd -- "${folders[0]:-.}"

# A shallow clone hides a commit's parents from all but cat-file.
mapfile -t parents < <(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
if [[ -n $base ]]; then
  base=$(commit "$base")
elif [[ ${parents[1]:-none} == "${GATE_PULL_HEAD:-}" ]]; then
  # GitHub's trial merge, which may be onto a later commit than its event names.
  base=$(commit "${parents[0]}")
else
  # The branch itself, which is not to blame for what the base has gained since they parted.
  base=$(commit "$GATE_PULL_BASE")
  if is_shallow; then
    git fetch --quiet --no-tags --unshallow origin "$base" "$(git rev-parse HEAD)" >&2 || give_up
  fi
  base=$(git merge-base "$base" HEAD) || give_up
fi
echo "Comparing with $base" >&2
echo "$base"
