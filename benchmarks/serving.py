"""What one worker's requests cost, and how it bears faults and overload. Prints Markdown.

    python benchmarks/serving.py DIR [routes] [filters] [strain]

DIR holds a trained release, which is copied and left as it is. If DIR doesn't exist, a generated shop of 100,000 items
is trained into it. Needs Linux, two cores and redis-server.
"""

import argparse
import asyncio
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import duckdb
import numpy as np
import psutil
import uvloop

from endcap.home import Home
from endcap.release import Release
from load import HOST, Requests, Tally, get, load, send

ENDCAP = [sys.executable, "-m", "endcap_cli"]
SECONDS, CONNECTIONS = 3, 64


def generate(home: Path) -> None:
    """100,000 items in 500 aisles, and 50,000 users who each keep to one."""
    home.mkdir(parents=True)
    items = "SELECT range AS item_id, hash(range) % 1000 AS price, 'a' || range % 500 AS aisle FROM range(100000)"
    events = "SELECT range % 50000 AS user_id, range % 500 + 500 * (hash(range) % 200) AS item_id FROM range(600000)"
    for name, rows in {"items.csv": items, "events.csv": events}.items():
        duckdb.sql(rows).write_csv(str(home / name))
    options = ["--items", "items.csv", "--dir", ".", "--models", "lightgcn", "--budget", "40s"]
    subprocess.run([*ENDCAP, "train", "events.csv", *options], cwd=home, check=True, stdout=sys.stderr)


@contextmanager
def listening(command: list[str]) -> Iterator[tuple[psutil.Process, int]]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection((HOST, port)):
                    break
                time.sleep(0.1)
            yield psutil.Process(process.pid), port
        finally:
            process.kill()


@dataclass
class Bench:
    release: Release
    worker: psutil.Process
    redis: psutil.Process
    port: int

    def __post_init__(self) -> None:
        random, catalogue, users = np.random.default_rng(0), self.release.catalogue, self.release.trained.users
        self._users = [users.text(row) for row in random.permutation(len(users))[:20_011].tolist()]
        self._items = [catalogue.id_of(row) for row in random.permutation(catalogue.size)[:20_011].tolist()]

    def user(self, number: int) -> str:
        return self._users[number % len(self._users)]

    def item(self, number: int) -> str:
        return self._items[number % len(self._items)]

    def recommend(self, **query: object) -> Requests:
        return lambda n: get(f"/recommend/{quote(self.user(n))}", **query)

    def events(self, count: int) -> Requests:
        def rows(numbers: range) -> list[dict[str, str]]:
            return [{"session_id": f"s{n % 20_000}", "item_id": self.item(n)} for n in numbers]

        return lambda n: send("POST", "/events", {"events": rows(range(n * count, (n + 1) * count))})

    def run(
        self, requests: Requests, connections: int = CONNECTIONS, seconds: float = SECONDS, rate: float | None = None
    ) -> Tally:
        return uvloop.run(load(self.port, requests, seconds, connections, rate))

    def cost(self, requests: Requests, connections: int = CONNECTIONS) -> tuple[float, Tally]:
        """Microseconds of CPU a request, the worker's and Redis's together."""
        before = self._cpu_seconds()
        tally = self.run(requests, connections)
        if tally.degraded or tally.errors:
            raise SystemExit(f"Some requests failed: {tally.statuses}, {tally.degraded} degraded.")
        return 1e6 * (self._cpu_seconds() - before) / len(tally.waits), tally

    def _cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in (self.worker, self.redis))


def routes(bench: Bench) -> Iterator[str]:
    models = [name for name, entry in bench.release.manifest.sources.items() if "recommend" in entry.scores]
    calls: dict[str, Requests] = {
        **{f"`/recommend`, {name}": bench.recommend(model=name) for name in models if name != "repeat"},
        "`/recommend`, with reasons": bench.recommend(reasons="true"),
        "`/next-item`": lambda n: get("/next-item", user_id=bench.user(n)),
        "`/trending`": lambda n: get("/trending"),
        "`/rank`, 100 items": lambda n: send(
            "POST", "/rank", {"user_id": bench.user(n), "item_ids": [bench.item(n * 100 + i) for i in range(100)]}
        ),
        "`/similar`": lambda n: get(f"/similar/{quote(bench.item(n))}"),
        "`/bought-together`": lambda n: get("/bought-together", item_id=bench.item(n)),
        **({"`/explain`": lambda n: get("/explain", pivot=bench.item(n))} if bench.release.explainer else {}),
        "`/events`, 1 event": bench.events(1),
        "`/events`, 1,000 events": bench.events(1000),
    }
    yield "| Request | CPU µs, 64 connections | Median ms, 1 connection |\n|---|---|---|"
    for name, requests in calls.items():
        cost, _ = bench.cost(requests, 4 if "1,000" in name else CONNECTIONS)
        time.sleep(0.3)
        yield f"| {name} | {cost:,.0f} | {bench.run(requests, 1, 1).milliseconds(0.5):.2f} |"
    yield f"\nThe worker holds {bench.worker.memory_info().rss / 1e6:.0f} MB."


def filters(bench: Bench) -> Iterator[str]:
    """Needs the attribute `price`, spread evenly from 0 to 999."""
    calls = {"No filter": bench.recommend(), "A filter that passes 50%": bench.recommend(filter="price < 500")}
    calls["A filter that passes 0.1%"] = bench.recommend(filter="price < 1")
    costs = np.median([[bench.cost(requests)[0] for requests in calls.values()] for _ in range(3)], axis=0)
    yield from (
        f"- {name}: {cost:.0f} µs of CPU, {cost / costs[0] - 1:+.0%}" for name, cost in zip(calls, costs, strict=True)
    )

    def change(number: int) -> bytes:
        return send("PATCH", "/items", {"items": [{"item_id": bench.item(number // 2), "available": bool(number % 2)}]})

    async def together() -> tuple[Tally, Tally]:
        return await asyncio.gather(
            load(bench.port, reads, SECONDS, CONNECTIONS), load(bench.port, change, SECONDS, 256, 1000)
        )

    reads = calls["A filter that passes 50%"]
    alone, (beside, changes) = bench.run(reads), uvloop.run(together())
    rate, kept = len(changes.waits) / SECONDS, len(beside.waits) / len(alone.waits)
    yield f"- With {rate:,.0f} stock changes a second, one a call: {kept:.0%} of the filtered reads"


def strain(bench: Bench) -> Iterator[str]:
    reads = bench.recommend()
    many = bench.run(reads, 1000)
    yield f"- 1,000 connections: {many.errors} errors and {many.degraded} degraded, {len(many.waits):,} answered"
    peak = max(len(bench.run(reads).waits), len(many.waits)) / SECONDS
    over = bench.run(reads, 10_000, 8, 2 * peak)
    outcome = f"it completes {len(over.waits) / 8 / peak:.0%} of its peak, and sheds {over.statuses[503]:,}"
    yield f"- Offered {2 * peak:,.0f} a second, twice its peak, over 10,000 connections: {outcome}"
    time.sleep(3)
    bench.redis.send_signal(signal.SIGSTOP)
    frozen = bench.run(reads, 500, 30, 500)
    bench.redis.send_signal(signal.SIGCONT)
    outcome = f"99% within {frozen.milliseconds(0.99):.0f} ms, all within {frozen.milliseconds(1):.0f} ms"
    yield f"- Redis frozen for 30 s, 500 reads a second: {outcome}, {frozen.errors} errors"


def main() -> None:
    parts = {part.__name__: part for part in (routes, filters, strain)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    if not arguments.dir.exists():
        generate(arguments.dir)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with TemporaryDirectory() as scratch:
        home = Home(Path(shutil.copytree(arguments.dir, Path(scratch, "home"))))
        with (
            listening(["redis-server", "--bind", HOST, "--save", ""]) as (redis, redis_port),
            listening([*ENDCAP, "serve", "--dir", str(home.path), "--store", f"redis://{HOST}:{redis_port}"]) as (
                worker,
                port,
            ),
        ):
            ours, theirs = sorted(os.sched_getaffinity(0))[:2]
            worker.cpu_affinity([theirs])
            os.sched_setaffinity(0, [ours])
            bench = Bench(Release(home.folder(home.require_current())), worker, redis, port)
            for part in arguments.parts:
                for line in parts[part](bench):
                    print(line, flush=True)


if __name__ == "__main__":
    main()
