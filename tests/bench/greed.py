"""Another client's checks, while greedy clients on the same address run."""

import contextlib
import http.client
import itertools
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

from measure import GPUCOMPAT, ROOT, at_most

sys.path.append(str(ROOT / "tests/support"))
import greedy

ROUNDS = 3
CHECKS = 1000  # Of each way of asking, in a round.
PAUSE_SECONDS = 0.001
SETTLE_SECONDS = 1.5
MEMORY_MIB = 400
LOADS = {
    "slow HTTP uploads": ["slow_uploads"],
    "abandoned solves": ["abandoned_http_solves", "abandoned_grpc_solves"],
    "floods of batches": ["http_batches", "grpc_batches"],
    "unfinished gRPC requests": ["unfinished_grpc_requests"],
    "all of those": list(greedy.KINDS),
}


@contextlib.contextmanager
def running(kinds, *addresses):
    """At the lowest priority, since they stand for other machines. What they cause is not."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        clients = []
        for kind in kinds:
            words = [sys.executable, "-B", greedy.__file__, kind, *addresses]
            clients.append(stack.enter_context(subprocess.Popen(words, **pipes)))
        for client in clients:
            client.stdout.readline()
            for thread in Path(f"/proc/{client.pid}/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
        time.sleep(SETTLE_SECONDS)
        yield
    if any(client.returncode for client in clients):
        raise SystemExit(f"one of {kinds} failed")
    time.sleep(SETTLE_SECONDS / 3)


def ways_to_ask(grpc_address, http_address):
    """Each makes one check, and raises if that is refused."""
    check = greedy.channel_to(grpc_address).unary_unary(greedy.SERVICE + "Check")
    web = http.client.HTTPConnection(http_address, timeout=60)
    usual = greedy.failing_stack(0, 0)
    numbers = itertools.count()

    def over_http():
        web.request("GET", "/v1/check?" + urlencode({"terms": usual}, doseq=True))
        with web.getresponse() as reply:
            if b"VERDICT_INCOMPATIBLE" not in (body := reply.read()):
                raise SystemExit(f"the check was refused: {body}")

    def over_grpc(terms):
        check(greedy.encoded_terms(terms), timeout=60)

    return {
        "gRPC, asked before": lambda: over_grpc(usual),
        "gRPC, new": lambda: over_grpc(greedy.failing_stack(1, next(numbers))),
        "HTTP, asked before": over_http,
    }


def p99s(ways):
    times = {name: [] for name in ways}
    for ask in ways.values():
        # The service may have closed the connection while it was idle between rounds.
        with contextlib.suppress(ConnectionError):
            ask()
    for _ in range(CHECKS):
        for name, ask in ways.items():
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            ask()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.quantiles(values, n=100)[98] for name, values in times.items()}


def greed(scratch):
    serve = [GPUCOMPAT, "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    home = {**os.environ, "GPUCOMPAT_HOME": str(scratch / "home")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(serve, env=home, **pipes) as server, contextlib.ExitStack() as stack:
        stack.callback(server.terminate)
        addresses = [re.search(r"[\d.]+:\d+", server.stdout.readline())[0] for _ in range(2)]
        ways = ways_to_ask(*addresses)
        p99s(ways)
        for load, kinds in LOADS.items():
            idle, busy = [], []
            for _ in range(ROUNDS):
                idle.append(p99s(ways))
                with running(kinds, *addresses):
                    busy.append(p99s(ways))
            rows = []
            for way in ways:
                ours, base = (statistics.median(one[way] for one in side) for side in (busy, idle))
                rows.append(
                    at_most(5, f"Check's p99 beside {load} ({way})", "idle", ours, base, "ms")
                )
            yield max(rows, key=lambda row: row.ratio)
        status = Path(f"/proc/{server.pid}/status").read_text()
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        yield at_most(
            1, "The service beside those, peak memory", "the limit", peak, MEMORY_MIB, "MiB"
        )
