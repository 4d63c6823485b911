"""How the commands' costs grow with the data, and how a large release serves. Prints Markdown. Needs Linux.

    python benchmarks/scale.py commands FOLDER --scales 0.01 0.1
    python benchmarks/scale.py release HOME LATER_EVENTS

`commands` writes a shop of each size into FOLDER (see generated.py), and trains it for its share of 45 minutes.
`release` measures the current release of HOME, and scores it on events that came after its training.
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.request import urlopen

import duckdb
import numpy as np
import psutil

from endcap.arrays import Floats, Ints
from endcap.errors import EndcapError
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Options, Query, TaskName
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap.retrieval import index
from endcap_training.validation.metrics import Estimate, accuracy

ENDCAP = [sys.executable, "-m", "endcap_cli"]
HOST = "127.0.0.1"
FULL_BUDGET = 45 * 60
K, BATCH, SCORED, RECALLED, REQUESTS = 10, 50, 5000, 500, 3000

Cost = tuple[float, float, float]  # seconds, CPU seconds, and peak GB


def cost_of(*arguments: object) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen([*ENDCAP, *map(str, arguments)], stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"endcap {arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


@contextmanager
def serving(data_dir: Path, workers: int = 1) -> Iterator[tuple[psutil.Process, str, float]]:
    """The server, its address, and the seconds until it was ready."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    start, address = time.perf_counter(), f"http://{HOST}:{port}"
    with subprocess.Popen([*ENDCAP, "serve", f"--dir={data_dir}", f"--port={port}", f"--workers={workers}"]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"{address}/ready"):
                    break
                time.sleep(0.05)
            yield psutil.Process(server.pid), address, time.perf_counter() - start
        finally:
            server.terminate()


def costs_at(folder: Path, scale: float) -> dict[str, Cost]:
    # In a process of its own, since a child starts with its parent's peak memory.
    subprocess.run([sys.executable, Path(__file__).with_name("generated.py"), folder, f"--scale={scale}"], check=True)
    files, budget = (folder / "events.csv", "--items", folder / "items.csv"), f"--budget={FULL_BUDGET * scale}s"
    with TemporaryDirectory(dir=folder) as data_dir:
        costs = {
            "check": cost_of("check", *files),
            "train": cost_of("train", *files, budget, "--dir", data_dir),
            "evaluate": cost_of("evaluate", *files, budget),
            "batch": cost_of("batch", "--dir", data_dir, "--out", Path(data_dir, "lists.parquet")),
            "releases": cost_of("releases", "list", "--dir", data_dir),
        }
        with serving(Path(data_dir)) as (server, _, seconds):
            costs["serve, until ready"] = seconds, sum(server.cpu_times()[:2]), server.memory_info().rss / 1e9
    return costs


def commands(folder: Path, scales: Sequence[float]) -> Iterator[str]:
    yield "| Command | Scale | Seconds | CPU seconds | Peak GB | Growth: seconds, CPU, memory |\n" + "|---" * 6 + "|"
    before: dict[str, Cost] = {}
    for scale in scales:
        for name, cost in (costs := costs_at(folder / f"{scale:g}", scale)).items():
            growth = ", ".join(f"{now / then:.1f}×" for now, then in zip(cost, before.get(name, ()), strict=False))
            yield f"| {name} | {scale:g} | {cost[0]:,.1f} | {cost[1]:,.1f} | {cost[2]:.2f} | {growth} |"
        before = costs


def answers(release: Release, queries: Sequence[Query], model: str) -> tuple[Ints, Floats]:
    """[queries, K] the items, and their scores."""
    asked = [query._replace(options=query.options._replace(model=model)) for query in queries]
    items, scores = np.full((len(asked), K), -1), np.zeros((len(asked), K))
    for start in range(0, len(asked), BATCH):
        batch = asked[start : start + BATCH]
        for row, answer in enumerate(rank(release, batch, [LiveHistory()] * len(batch)), start):
            if isinstance(answer, EndcapError):
                raise answer
            for place, entry in enumerate(answer.items):
                items[row, place], scores[row, place] = release.catalogue.find(entry["item_id"]), entry["score"]
    return items, scores


def recall(release: Release, unindexed: Release, queries: Sequence[Query], model: str) -> float:
    """The share of the exact top K that the indexes find. Items that tie with the last of them count."""
    found, scores = answers(release, queries, model)
    exact, best = answers(unindexed, queries, model)
    same = (found[:, :, None] == exact[:, None]).any(axis=2)
    return float(np.mean(same if model == "auto" else same | (scores >= best[:, -1:])))


def quality(release: Release, unindexed: Release, visits: dict[str, list[str]]) -> Iterator[str]:
    """`recommend` wants all of a user's later items. `next_item` is told the first of them, and wants the second."""
    yield "| Route | Model | NDCG@10 | Times bestsellers | Index recall | In auto |\n" + "|---" * 6 + "|"
    routes: dict[TaskName, tuple[int, int | None]] = {"recommend": (0, None), "next_item": (1, 2)}
    for route, (told, end) in routes.items():
        asked = {user: items for user, items in visits.items() if len(items) > told}
        queries = [Query(Options(route), K, user, item_ids=items[:told]) for user, items in asked.items()]
        pairs = [(row, item) for row, items in enumerate(asked.values()) for item in items[told:end]]
        rows, wanted = np.array([(row, release.catalogue.find(item)) for row, item in pairs]).T
        ndcg = {
            model: Estimate.of(accuracy(answers(release, queries, model)[0], rows, wanted)["ndcg"])
            for model in release.manifest.models
            if model != "repeat"
        }
        used = release.rankers[route].blend.proposers if route in release.rankers else []
        for model, score in ndcg.items():
            indexed = model == "auto" or release.manifest.sources[model].kind in ("neural", "content")
            found = f"{recall(release, unindexed, queries[:RECALLED], model):.3f}" if indexed else ""
            figures = f"{score.mean:.4f} ± {score.margin:.4f} | {score.mean / ndcg['popular'].mean:.1f} | {found}"
            yield f"| {route} | {model} | {figures} | {'yes' if model in used else ''} |"


def held_by(data_dir: Path, workers: int, users: Sequence[str]) -> tuple[float, float]:
    """Seconds until ready; and after some requests the server's proportional set size, in MB."""
    with serving(data_dir, workers) as (server, address, seconds), ThreadPoolExecutor(16) as pool:
        time.sleep(seconds * (workers - 1))  # for the other workers
        paths = [path + user for user in users for path in ("/recommend/", "/next-item?user_id=")]
        list(pool.map(lambda path: urlopen(address + path).read(), paths))
        return seconds, sum(each.memory_full_info().pss for each in (server, *server.children(recursive=True))) / 1e6


def release(data_dir: Path, later: Path) -> Iterator[str]:
    visits = duckdb.execute(
        "SELECT user_id, list(item_id ORDER BY timestamp) FROM read_csv(?) GROUP BY 1 ORDER BY hash(user_id) LIMIT ?",
        [str(later), SCORED],
    ).fetchall()
    users = [user for user, _ in visits[:REQUESTS]]
    (seconds, one), (_, two) = held_by(data_dir, 1, users), held_by(data_dir, 2, users)
    yield f"A worker is ready in {seconds:.1f} s and holds {one:,.0f} MB. A second adds {two - one:,.0f} MB.\n"
    indexed = Release(LocalRepository(data_dir).folder(LocalRepository(data_dir).require_current()))
    with patch.object(index, "EXACT_ITEMS", sys.maxsize):
        unindexed = Release(LocalRepository(data_dir).folder(LocalRepository(data_dir).require_current()))
    yield from quality(indexed, unindexed, dict(visits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(required=True)
    growing, serving = parts.add_parser("commands"), parts.add_parser("release")
    growing.set_defaults(part=commands)
    growing.add_argument("folder", type=Path)
    growing.add_argument("--scales", type=float, nargs="+", default=[0.01, 0.1])
    serving.set_defaults(part=release)
    serving.add_argument("data_dir", type=Path)
    serving.add_argument("later", type=Path)
    arguments = vars(parser.parse_args())
    for line in arguments.pop("part")(**arguments):
        print(line, flush=True)


if __name__ == "__main__":
    main()
