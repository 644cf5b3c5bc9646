"""Runs the benchmarks, and prints each ratio in a Markdown table. Exits 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import commands
import fleet
import greed
import inventory
import rpc
import scaling

GROUPS = {
    group.__name__: group
    for group in (
        commands.check,
        commands.doctor,
        commands.diagnose,
        rpc.grpc,
        greed.greed,
        fleet.fleet,
        scaling.crawl,
        scaling.solve,
        scaling.gate,
        inventory.inventory,
    )
}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(*cells):
    print("|", " | ".join(cell.replace("|", r"\|") for cell in cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := [name for name in names if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}; choose from {', '.join(GROUPS)}")
    # The user's own server or database must not be loaded.
    for variable in list(os.environ):
        if variable.startswith("GPUCOMPAT_") and not variable.startswith("GPUCOMPAT_BENCH_"):
            del os.environ[variable]

    print_row("Work", "Measured", "Baseline", "Ratio", "Target")
    print_row(*["---"] * 5)
    all_met = True
    for name in names:
        with tempfile.TemporaryDirectory(prefix="gpucompat-bench-") as scratch:
            os.chmod(scratch, 0o755)  # PostgreSQL runs as another user where this is root.
            for row in GROUPS[name](Path(scratch)):
                all_met &= row.met
                print_row(
                    row.work,
                    f"{figure(row.ours)} {row.unit}",
                    f"{row.baseline}: {figure(row.base)}",
                    figure(row.ratio),
                    row.target + ("" if row.met else ": **missed**"),
                )
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
