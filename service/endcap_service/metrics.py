"""Prometheus metrics. Workers count in files of one folder, so whichever is scraped reports them all."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from endcap.errors import EndcapError
from endcap.manifest import Manifest
from endcap.pipeline.request import Result

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


_savers: list[Callable[[], None]] = []


def save() -> None:
    """Write what was counted for single requests to the shared files. Doing so for each took a tenth of its time."""
    for saver in _savers:
        saver()


class Count:
    def __init__(self, counter: Counter) -> None:
        self._counter, self.unsaved = counter, 0
        _savers.append(self._save)

    def _save(self) -> None:
        if self.unsaved:
            self._counter.inc(self.unsaved)
            self.unsaved = 0


class BulkHistogram(Histogram):
    def observe_all(self, counts: Sequence[int], total: float) -> None:
        """`counts` has one for each bucket."""
        self._sum.inc(total)
        for bucket, count in zip(self._buckets, counts, strict=True):
            bucket.inc(count)


REQUESTS = BulkHistogram("endcap_request_seconds", "Time to answer.", ["route"], buckets=SECONDS)
ERRORS = Counter("endcap_errors", "Requests that got a problem document.", ["route", "status"])
BATCHES = Histogram("endcap_batch_size", "Requests a batch.", ["kind"], buckets=(1, 2, 4, 8, 16, 32, 64, 256))
LISTS = Counter("endcap_lists", "Lists answered.")
FALLBACKS = Counter("endcap_fallback_lists", "Lists that the model left empty, or to bestsellers to start.")
DEGRADED = Counter("endcap_degraded_lists", "Lists answered without the store.")
STORE_ERRORS = Counter("endcap_store_errors", "Store calls that failed or were late.")
SHED = Count(Counter("endcap_shed_requests", "Requests turned away because of overload."))


class RouteMetrics:
    """Every series is made at the start: growing a mapped file on a full disk would kill the worker."""

    def __init__(self, route: str) -> None:
        self.errors = {hundreds: Count(ERRORS.labels(route, f"{hundreds}xx")) for hundreds in (4, 5)}
        self._histogram = REQUESTS.labels(route)
        self._counts, self._seconds = [0] * (len(SECONDS) + 1), 0.0
        _savers.append(self._save)

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(SECONDS, seconds)] += 1
        self._seconds += seconds

    def _save(self) -> None:
        if self._seconds:
            self._histogram.observe_all(self._counts, self._seconds)
            self._counts, self._seconds = [0] * len(self._counts), 0.0


def count_lists(results: Sequence[Result | EndcapError]) -> None:
    answers = [answer for answer in results if isinstance(answer, Result)]
    LISTS.inc(len(answers))
    if fallbacks := sum(not items or items[0].get("source") == "popular" != model for items, model, _, _ in answers):
        FALLBACKS.inc(fallbacks)
    if answers and answers[0].degraded:
        DEGRADED.inc(len(answers))


class _Worker:
    """What the scraped worker knows by itself."""

    def __init__(self, manifest: Manifest, store_is_up: bool) -> None:
        self._manifest, self._store_is_up = manifest, store_is_up

    def collect(self) -> Iterator[Metric]:
        age = GaugeMetricFamily("endcap_release_age_seconds", "Since the release was trained.", labels=["release"])
        age.add_metric([self._manifest.id], time.time() - self._manifest.created)
        yield age
        yield GaugeMetricFamily("endcap_store_up", "Whether the store answers.", self._store_is_up)


def exposition(manifest: Manifest, store_is_up: bool) -> bytes:
    save()
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    registry.register(_Worker(manifest, store_is_up))
    return generate_latest(registry)
