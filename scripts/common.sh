# shellcheck shell=bash
# What the scripts share. Sourced, not run. Nothing here writes to standard output.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
preset= # Of CMake; empty for the default.
parts=(SERVER TESTS) # The GPUCOMPAT_ options that `build` needs on.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpucompat

# Exits as gpucompat does when the tool itself fails, so that this is never taken for a verdict.
die() {
  echo "$(basename "$0"): $*" >&2
  exit 4
}

# missing_packages GROUP... prints the packages of those groups that are not installed.
missing_packages() {
  local installed group choices choice groups=" $* "
  groups=${groups/ build / build client server }
  installed=$(dpkg-query -W -f '${db:Status-Status}:${Package}\n' | sed -n 's/^installed://p')
  while read -r group choices _; do
    [[ -n $group && $groups == *" $group "* ]] || continue
    for choice in ${choices//|/ }; do
      [[ $'\n'$installed$'\n' == *$'\n'$choice$'\n'* ]] && continue 2
    done
    echo "${choices%%|*}"
  done <"$root/scripts/packages.txt"
}

# apt_install PACKAGE...
apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "sudo is missing; as root, run: apt-get install $*"
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing $*"
  # One unreachable repository fails the update, but need not fail the installation.
  "${apt[@]}" update || true
  "${apt[@]}" install --yes --no-install-recommends --no-remove "$@" ||
    die "could not install the packages; as root, run: apt-get install $*"
} >&2 </dev/null

# install_packages GROUP...
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; assuming that the equivalents of scripts/packages.txt are there." >&2
    return
  fi
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# One job for each core, as far as memory allows a compiler 1.5 GiB.
job_count() {
  local cores by_memory
  cores=$(nproc)
  by_memory=$(($(sed -n 's/^MemTotal: *\([0-9]*\) kB/\1/p' /proc/meminfo) / 1500000))
  ((by_memory >= 1)) || by_memory=1
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((by_memory < cores ? by_memory : cores))}"
}

# build TARGET... is silent when there is nothing to do. Several scripts may call it at once.
# With $preset set, it builds that preset in build-$preset. A new folder has only $parts, so that
# it needs no other part's packages; later calls add parts, and remove none.
build() (
  folder=build${preset:+-$preset}
  cd "$root" && mkdir -p "$folder" && exec 9>"$folder/.lock" && flock 9 || exit 4
  # The preset would turn on any part that is not named.
  options=() changed=
  [[ -f $folder/build.ninja ]] || changed=yes
  for part in SERVER TESTS; do
    if grep -qsx "GPUCOMPAT_$part:BOOL=ON" "$folder/CMakeCache.txt"; then
      options+=("-DGPUCOMPAT_$part=ON")
    elif [[ " ${parts[*]} " == *" $part "* ]]; then
      options+=("-DGPUCOMPAT_$part=ON") changed=yes
    else
      options+=("-DGPUCOMPAT_$part=OFF")
    fi
  done
  [[ -z $changed ]] || cmake --preset "${preset:-default}" "${options[@]}" ||
    die "could not configure the build"
  cd "$folder" || exit 4
  set -o pipefail
  ninja -j "$(job_count)" "$@" | sed -u '/^ninja: no work to do/d; /Re-checking globbed/d' ||
    die "the build failed"
) >&2 </dev/null

# install_tools NAME... puts programs that Debian 12 lacks on PATH. Missing ones are installed in
# the user's cache folder: from conda-forge if micromamba is there, or else from PyPI.
install_tools() {
  local tool folder
  for tool in "$@"; do
    command -v "$tool" >/dev/null && continue
    folder=$cache/tools/$tool
    mkdir -p "$cache/tools/bin"
    [[ :$PATH: == *":$cache/tools/bin:"* ]] || export PATH=$PATH:$cache/tools/bin
    (
      flock 9
      [[ -x $cache/tools/bin/$tool ]] && exit
      echo "Installing $tool in $folder"
      rm -rf "$folder"
      if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$folder" --override-channels \
          --channel conda-forge "$tool" || exit
      elif [[ $tool == ruff || $tool == mypy ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        python3 -m venv "$folder" && "$folder/bin/pip" install --quiet "$tool" || exit
      else
        die "put $tool on PATH, or micromamba, with which it is installed from conda-forge"
      fi
      ln -sf "$folder/bin/$tool" "$cache/tools/bin/$tool"
    ) 9>"$cache/tools/lock" || die "could not install $tool"
  done
} >&2 </dev/null
