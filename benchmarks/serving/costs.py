"""What one worker's requests cost, and how it bears heavy calls, faults and overload. Prints Markdown.

    python -m benchmarks.serving.costs DIR [routes] [heavy] [filters] [page] [strain]

DIR is any trained folder, and is left as it is. Each part takes under 90 s. Needs Linux, two cores and redis-server.
"""

import argparse
import asyncio
import json
import resource
from collections.abc import Iterator
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import uvloop

from benchmarks.serving.load import HOST, LoadResult, Requests, get, load, send
from benchmarks.serving.worker import Shop, Worker

CONNECTIONS = 64
QUEUE_MS = 250  # slow calls get fewer connections, so that they wait about this long and none is shed


def lists(shop: Shop) -> dict[str, Requests]:
    columns = list(shop.release.catalogue.columns)
    models = [name for name in shop.release.manifest.models if name != "auto"]
    return {
        "`/recommend`": shop.recommend(),
        **{f"`/recommend`, `model={name}`": shop.recommend(model=name) for name in models},
        "`/recommend`, with fields": shop.recommend(fields=",".join(columns[:4])),
        "`/recommend`, with diversity": shop.recommend(diversity=0.5),
        "`/recommend`, with a cursor": shop.recommend(cursor="start"),
        "`/recommend`, a new guest": lambda n: get("/recommend", session_id=f"guest{n}"),
        "`/next-item`": lambda n: get("/next-item", user_id=shop.user(n)),
        "`POST /next-item`, 20 items": lambda n: send("POST", "/next-item", {"item_id": shop.items(n, 20)}),
        "`/trending`": lambda n: get("/trending"),
        "`/rank`, 100 items": shop.rank(100),
        "`/similar`": lambda n: get(f"/similar/{shop.item(n)}"),
        "`/bought-together`, 3 items": lambda n: get("/bought-together", item_id=shop.items(n, 3)),
        **({"`/explain`": lambda n: get("/explain", pivot=shop.item(n))} if shop.release.explainer else {}),
    }


def heavy_calls(shop: Shop) -> dict[str, Requests]:
    narrow = [shop.filter_passing(0.06 - number / 100_000) for number in range(1000)]
    return {
        "`/recommend`, `k=500`": shop.recommend(k=500),
        "`/recommend`, with reasons": shop.recommend(reasons="true"),
        "`/recommend`, each with a new filter of 6%": lambda n: shop.recommend(filter=narrow[n % 1000])(n),
        "`/rank`, 5,000 items": shop.rank(5000),
        "`/search`": shop.search,
    }


def other_calls(shop: Shop) -> dict[str, Requests]:
    """Those that change the store come last. `/rollback` does the work of `PUT /release`, but can't be repeated."""
    release = shop.release.id
    plain = ("/users", "/release", "/releases", "/experiments", "/metrics", "/ready", "/health", "/")
    return {
        **{f"`{path}`": lambda n, path=path: get(path) for path in plain},
        "`/reports/ID`": lambda n: get(f"/reports/{release}"),
        "`PUT /release`": lambda n: send("PUT", "/release", {"release": release}),
        "`/items/ID`": lambda n: get(f"/items/{shop.item(n)}"),
        "`/users/ID`": lambda n: get(f"/users/{shop.user(n)}"),
        "`PATCH /items`, 1 item": shop.stock_change,
        "`DELETE /users/ID`": lambda n: send("DELETE", f"/users/{shop.user(n)}", None),
    }


def routes(shop: Shop) -> Iterator[str]:
    def row(worker: Worker, name: str, requests: Requests, seconds: float) -> str:
        # Some work is done once for a release, by the first call that needs it.
        first = worker.run(requests, seconds / 4, 1).milliseconds(1)
        alone = worker.cost(requests, seconds / 2, 1)[1].milliseconds(0.5)
        connections = int(np.clip(QUEUE_MS / alone, 1, CONNECTIONS))
        cost, result = worker.cost(requests, seconds, connections)
        return f"| {name} | {first:,.0f} | {alone:,.2f} | {connections} | {cost:,.0f} | {result.rate:,.0f} |"

    yield "| Request | Slowest ms at first | Median ms, alone | Connections | CPU µs | A second |\n" + "|---" * 6 + "|"
    with Worker(shop) as worker:
        worker.run(shop.recommend(), 1, CONNECTIONS)
        yield from (row(worker, *call, 1) for call in (lists(shop) | heavy_calls(shop)).items())
        yield from (row(worker, *call, 0.4) for call in other_calls(shop).items())
        megabytes = worker.process.memory_info().rss / 1e6
    for store in ("Redis", "SQLite"):
        with Worker(shop, store == "Redis") as worker:
            if store == "SQLite":
                yield row(worker, "`/recommend`, SQLite", shop.recommend(), 1)
            yield row(worker, f"`/events`, 1 event, {store}", shop.events(1), 1)
            yield row(worker, f"`/events`, 1,000 events, {store}", shop.events(1000), 2)
    items = shop.release.catalogue.size
    yield f"\nWith {items:,} items, the worker holds {megabytes:,.0f} MB, mapped files included."


def run_together(worker: Worker, *loads: tuple[Requests, float, int, float | None]) -> list[LoadResult]:
    async def together() -> list[LoadResult]:
        return await asyncio.gather(*(load(worker.port, *each) for each in loads))

    return uvloop.run(together())


def heavy(shop: Shop) -> Iterator[str]:
    """How long 30 plain lists a second take while 16 connections keep the worker busy with heavy calls."""
    yield "| Beside | Median ms | 99% within ms | Refused | Heavy calls a second |\n|---|---|---|---|---|"
    with Worker(shop) as worker:
        for name, requests in {"`/recommend`": shop.recommend(), **heavy_calls(shop)}.items():
            worker.run(requests, 0.5, 1)
            light, others = run_together(worker, (shop.recommend(), 4, 120, 30), (requests, 4, 16, None))
            waits = f"{light.milliseconds(0.5):.1f} | {light.milliseconds(0.99):.1f}"
            yield f"| {name} | {waits} | {light.errors} | {others.rate:,.0f} |"


def filters(shop: Shop) -> Iterator[str]:
    calls = {"No filter": shop.recommend()}
    calls |= {
        f"A filter that passes {share:.1%}": shop.recommend(filter=shop.filter_passing(share)) for share in (0.5, 0.001)
    }
    with Worker(shop) as worker:
        rounds = [[worker.cost(requests, 2, CONNECTIONS)[0] for requests in calls.values()] for _ in range(3)]
        costs = np.median(rounds, axis=0)
        for name, cost in zip(calls, costs, strict=True):
            yield f"- {name}: {cost:.0f} µs of CPU, {cost / costs[0] - 1:+.0%}"
        reads = (shop.recommend(filter=shop.filter_passing(0.5)), 3, CONNECTIONS, None)
        (alone,) = run_together(worker, reads)
        with_changes, changes = run_together(worker, reads, (shop.stock_change, 3, 256, 1000))
    share = with_changes.rate / alone.rate
    yield f"- With {changes.rate:,.0f} stock changes a second, one a call: {share:.0%} of the filtered reads"


def page(shop: Shop) -> Iterator[str]:
    """A product page's three shelves, as one call and as three."""
    routes = ("similar", "bought-together", "recommend")

    def whole(number: int) -> bytes:
        return send("POST", "/page", {"user_id": shop.user(number), "item_id": shop.item(number), "shelves": routes})

    calls: list[Requests] = [
        lambda n: get(f"/similar/{shop.item(n)}", scenario="similar", user_id=shop.user(n)),
        lambda n: get("/bought-together", scenario="bought-together", item_id=shop.item(n), user_id=shop.user(n)),
        shop.recommend(scenario="recommend"),
    ]
    yield "| Connections | CPU µs, three calls | CPU µs, one page |\n|---|---|---|"
    with Worker(shop) as worker:
        for route in routes:
            body = json.dumps({"route": route}).encode()
            urlopen(Request(f"http://{HOST}:{worker.port}/scenarios/{route}", body, method="PUT")).close()
        for connections in (1, CONNECTIONS):
            rounds = [[worker.cost(requests, 1, connections)[0] for requests in (*calls, whole)] for _ in range(3)]
            *apart, together = np.median(rounds, axis=0)
            yield f"| {connections} | {sum(apart):,.0f} | {together:,.0f} |"


def strain(shop: Shop) -> Iterator[str]:
    reads = shop.recommend()
    with Worker(shop) as worker:
        few = worker.run(reads, 3, CONNECTIONS)
        many = worker.run(reads, 3, 1000)
        yield f"- 1,000 connections: {many.errors} errors and {many.degraded} degraded, at {many.rate:,.0f} a second"
        peak = max(few.rate, many.rate)
        over = worker.run(reads, 8, 10_000, 2 * peak)
        offered = f"Twice its peak of {peak:,.0f} a second, over 10,000 connections"
        outcome = f"it completes {over.rate / peak:.0%} of its peak, 99% within {over.milliseconds(0.99):,.0f} ms"
        counts = f"of {16 * peak:,.0f} due, {over.statuses.total():,} were sent and {over.statuses[503]:,} shed"
        yield f"- {offered}: {outcome}; {counts}"
        worker.redis.suspend()
        try:
            frozen = worker.run(reads, 30, 500, 500)
        finally:
            worker.redis.resume()
    outcome = f"99% within {frozen.milliseconds(0.99):.0f} ms, all within {frozen.milliseconds(1):.0f} ms"
    yield f"- Redis frozen for 30 s, 500 reads a second: {outcome}, {frozen.errors} errors"


def main() -> None:
    parts = {part.__name__: part for part in (routes, heavy, filters, page, strain)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    shop = Shop(arguments.dir)
    for part in arguments.parts:
        for line in parts[part](shop):
            print(line, flush=True)


if __name__ == "__main__":
    main()
