"""Runs clang-tidy on the files that have not yet passed it in their present state.

A pass is remembered under a digest of clang-tidy's version and configuration, the compiler's flags
and the content of the file and of all that it includes. The checkout's path is no part of the
digest, so clones share the cache. Run it from the checkout's root; scripts/lint does.
"""

import argparse
import functools
import hashlib
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# From release 22 it no longer matches within system headers, which saves two thirds of its time.
TIDY = "clang-tidy-22"
SCAN_DEPS = "clang-scan-deps-22"
HEADER_SUFFIXES = (".h", ".cuh")
ROOT = Path.cwd()
BUILD = ROOT / "build-lint"


@dataclass(frozen=True)
class Unit:
    """A source file with all that decides what clang-tidy says about it."""

    source: Path
    commands: tuple[str, ...]
    inputs: frozenset[Path]


@functools.cache
def content_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def real_path(name: str) -> Path:
    return (BUILD / name).resolve()


@functools.cache
def tidy_version() -> str:
    output = subprocess.run([TIDY, "--version"], check=True, capture_output=True, text=True).stdout
    return "".join(line for line in output.splitlines() if "version" in line)


def cache_key(unit: Unit) -> str:
    configs = (folder / ".clang-tidy" for folder in unit.source.parents)
    files = unit.inputs | {path for path in configs if path.is_relative_to(ROOT) and path.exists()}
    lines = [tidy_version(), *unit.commands, *(f"{path} {content_digest(path)}" for path in files)]
    portable = sorted(line.replace(str(ROOT), "$ROOT") for line in lines)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def scan_source(entries: list[dict[str, str]]) -> Unit:
    """Finds what a file includes, given its entries in the compilation database."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump(entries, database)
        database.flush()
        command = [SCAN_DEPS, "-format=experimental-full", f"-compilation-database={database.name}"]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}cannot tell what {entries[0]['file']} includes")
    inputs = frozenset(
        real_path(name)
        for scanned in json.loads(result.stdout)["translation-units"]
        for job in scanned["commands"]
        for name in job["file-deps"]
    )
    return Unit(Path(entries[0]["file"]), tuple(entry["command"] for entry in entries), inputs)


def units_covering(files: set[Path], jobs: int) -> list[Unit]:
    """The units of the sources among `files`, and one that includes each header."""
    entries: dict[Path, list[dict[str, str]]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix in (".cc", ".c") and not source.is_relative_to(BUILD):
            entries.setdefault(source, []).append(entry)
    with ThreadPoolExecutor(jobs) as pool:
        units = list(
            pool.map(scan_source, (entries[file] for file in sorted(files & set(entries))))
        )
    uncovered = files.difference(*(unit.inputs for unit in units))

    # A header's own source file is the likeliest to include it.
    stems = {file.stem for file in uncovered}
    for source in sorted(set(entries) - files, key=lambda path: (path.stem not in stems, path)):
        if not any(file.suffix in HEADER_SUFFIXES for file in uncovered):
            break
        unit = scan_source(entries[source])
        if uncovered & unit.inputs:
            units.append(unit)
            uncovered -= unit.inputs
    for file in sorted(uncovered):
        print(f"{file.relative_to(ROOT)}: not part of the build, so not checked", file=sys.stderr)
    return units


def lint(unit: Unit, record: Path) -> bool:
    command = [TIDY, "--quiet", "-p", str(BUILD), str(unit.source)]
    result = subprocess.run(command, check=False, capture_output=True, text=True, errors="replace")
    passed = result.returncode == 0
    details = "" if passed else result.stdout + result.stderr
    outcome = "passed" if passed else "FAILED"
    print(f"{details}{unit.source.relative_to(ROOT)}: {outcome}", flush=True)
    # A file edited meanwhile may have passed in another state than the one in the digest.
    if passed and all(map(is_unchanged, unit.inputs)):
        record.touch()
    return passed


def is_unchanged(path: Path) -> bool:
    return path.exists() and content_digest(path) == content_digest.__wrapped__(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    units = units_covering({file.resolve() for file in arguments.files}, arguments.jobs)
    records = {unit: arguments.cache / cache_key(unit) for unit in units}
    pending = {unit: record for unit, record in records.items() if not record.exists()}
    print(f"{len(pending)} to check, {len(units) - len(pending)} unchanged", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(lint, pending.keys(), pending.values()))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
