"""Check and BatchCheck over gRPC, and the fleet."""

import contextlib
import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
from collections import defaultdict

from measure import BUILD, GPUCOMPAT, at_least, at_most, grown_matrix, output_of

RPC_LOAD = str(BUILD / "tests/bench/rpc_load")
STACKS = 2000  # Those that recur.
NEW_STACKS = 14000
# How often each part is named.
PARTS = {"cuda": 0.6, "cudnn": 0.3, "driver": 0.6, "gpu": 0.7, "python": 0.3}


def terms_named(name):
    listing = json.loads(output_of(GPUCOMPAT, "list", name, "--format", "json"))
    return [f"{part['name']}={part['value']}" for part in listing["components"]]


def varied_stacks(count=STACKS):
    """Distinct stacks of parts drawn at random, so most fail and need a search for fixes."""
    rng = random.Random(1)
    frameworks = [terms_named(name) for name in ("tensorflow", "torch", "jax", "onnxruntime-gpu")]
    parts = {name: terms_named(name) for name in PARTS}
    stacks = {}
    while len(stacks) < count:
        terms = [rng.choice(rng.choice(frameworks))]
        terms += [rng.choice(parts[name]) for name, odds in PARTS.items() if rng.random() < odds]
        stacks["\t".join(terms)] = None
    return "".join(stack + "\n" for stack in stacks)


@contextlib.contextmanager
def listening(words, **options):
    """Runs a server, and gives the address with which its first line ends."""
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, **options) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def load(home, *options):
    """Runs rpc_load against a new service. Returns a function that gives its medians."""
    serve = [GPUCOMPAT, "serve", "--listen", "127.0.0.1:0", *options]
    settings = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    with (
        listening(
            serve, env={**settings, "GPUCOMPAT_HOME": str(home)}, stderr=subprocess.DEVNULL
        ) as service,
        # With the service's allocator.
        listening([RPC_LOAD, "echo"], env={**settings, "LD_PRELOAD": "libjemalloc.so.2"}) as echo,
    ):
        lines = output_of(
            RPC_LOAD, service, echo, input=varied_stacks(STACKS + NEW_STACKS)
        ).splitlines()
    rounds = defaultdict(list)
    for result in map(json.loads, lines):
        rounds[result["name"]].append(result)
    return lambda name, figure: statistics.median(result[figure] for result in rounds[name])


def load_on_snapshot(home, snapshot):
    """A replica whose database is away answers from the copy that it saved."""
    url = f"postgresql:///absent?host={home}"
    saved = home / "replica" / hashlib.sha256((url + "\n" * 6).encode()).hexdigest()[:16]
    saved.mkdir(parents=True)
    shutil.copy(snapshot, saved / "matrix")
    (saved / "evidence").write_text(f"gpucompat-evidence 1 {hashlib.sha256().hexdigest()}\n")
    return load(home, "--database", url)


def grpc(scratch):
    median = load(scratch / "home")
    grown = load_on_snapshot(scratch / "grown", grown_matrix(scratch, 10))
    rate, tail = median("echo", "rate"), median("echo", "p99_ms")
    work = f"gRPC Check, {STACKS:,} stacks"
    yield at_least(0.8, f"{work} at random", "echo", median("check", "rate"), rate, "calls/s")
    yield at_most(1.5, f"{work} at random, p99", "echo", median("check", "p99_ms"), tail, "ms")
    for label, of in ("", median), (", ten times the matrix", grown):
        new = f"gRPC Check, {NEW_STACKS:,} stacks never asked before{label}"
        beside = of("echo beside new", "rate")
        yield at_least(0.25, new, "echo", of("new", "rate"), beside, "calls/s")
    single = median("check", "rate")
    yield at_least(
        5, "BatchCheck of 100", "single Check", median("batch", "rate"), single, "stacks/s"
    )
