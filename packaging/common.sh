# shellcheck shell=bash
# What make-deb, make-tarball and make-wheel share. Sourcing it reads their arguments, BUILD and FOLDER.

if (($# != 2)) || [[ ! -x $1/bin/gpucompat ]]; then
  echo "usage: $(basename "$0") BUILD FOLDER, where BUILD holds the built programs" >&2
  exit 2
fi
umask 022
build=$(realpath -- "$1")
mkdir -p -- "$2"
# shellcheck disable=SC2034  # Read by the scripts.
output=$(realpath -- "$2") version=$("$build/bin/gpucompat" --version | cut -d ' ' -f 2)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Files are dated by the last commit, so that the same build gives the same package.
if [[ -z ${SOURCE_DATE_EPOCH:-} ]]; then
  SOURCE_DATE_EPOCH=$(git -C "$(dirname "${BASH_SOURCE[0]}")" log -1 --format=%ct 2>/dev/null || date +%s)
fi
export SOURCE_DATE_EPOCH

# require_notices COMPONENT refuses to pack a library without its licence text.
require_notices() {
  local notices=$build/third-party-notices-$1.txt
  if [[ ! -s $notices ]] || grep '^MISSING:' "$notices"; then
    echo "$(basename "$0"): $notices is absent or incomplete"
    exit 4
  fi
} >&2

# install_component NAME PREFIX
install_component() {
  require_notices "$1"
  DESTDIR='' cmake --install "$build" --strip --component "$1" --prefix "$2" >/dev/null
}
