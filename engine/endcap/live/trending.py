"""Adds the live events to a release's trending counts.

A worker follows the store's log. A training takes events out of the log, so it first saves what they add for each
release. That is how a release that is rolled back to, or a worker that has just started, still counts them.
"""

import time
from collections.abc import Iterable, Mapping

import orjson

from endcap.events.event import Event
from endcap.histories import DAY
from endcap.release.release import Release
from endcap.stores.base import Offsets, Store

SAVED_AT = "trends"  # the name of a value that changes whenever counts are saved; each release's are under its id
SAVED_SECONDS = 60 * DAY
MAX_SAMPLE = 20_000  # when more events than this came since the last look, the newest stand for them
MAX_REMEMBERED = 100_000  # people's events of a day


async def save_trends(store: Store, counts: Mapping[str, Mapping[str, float]], as_of: float, offsets: Offsets) -> None:
    """For each release's id, what the log through `offsets` adds to each item, decayed to the time `as_of`."""
    for release_id, by_item in counts.items():
        saved = orjson.dumps({"as_of": as_of, "offsets": list(offsets.items()), "counts": by_item})
        await store.set_value(f"{SAVED_AT}:{release_id}", saved, SAVED_SECONDS)
    await store.set_value(SAVED_AT, orjson.dumps(as_of), SAVED_SECONDS)


class LiveTrend:
    """How far one release's counts have got. It doesn't hold the release, so that a replaced one is freed."""

    def __init__(self) -> None:
        self._offsets: Offsets = {}
        self._saved_at: bytes | None = None
        self._counted: dict[int, None] = {}  # a set that keeps its order

    def rewind(self) -> None:
        """For a store that was emptied, whose offsets start again."""
        self._offsets = {}

    async def update(self, release: Release, store: Store) -> None:
        """One call at a time."""
        saved_at = await store.get_value(SAVED_AT)
        if saved_at != self._saved_at:
            saved = await store.get_value(f"{SAVED_AT}:{release.id}")
            if saved:
                self._start_from(saved, release)
            self._saved_at = saved_at
        self._count(await store.tail(self._offsets, MAX_SAMPLE), release)

    def _start_from(self, content: bytes, release: Release) -> None:
        saved = orjson.loads(content)
        self._offsets = dict(saved["offsets"])
        self._counted = {}
        release.trending.reset_live()
        as_of = min(saved["as_of"], time.time())
        for item_id, count in saved["counts"].items():
            item = release.catalogue.find(item_id)
            if item >= 0:
                release.trending.count_live(item, count, as_of)

    def _count(self, events: Iterable[Event], release: Release) -> None:
        """One person counts once a day for an item and type, so that no one can make a trend alone.

        Anyone can make up guests with the public key, so those from one subnet count as one person.
        """
        now = time.time()
        since = release.trending.serving.since
        for event in events:
            day = event.time // DAY
            subnet = None if event.user_id else event.subnet
            people = filter(None, (event.actor, event.session_id, subnet))
            marks = {hash((person, event.item_id, event.event_type, day)) for person in people}
            item = release.catalogue.find(event.item_id)
            if item >= 0 and event.time > since and self._counted.keys().isdisjoint(marks):
                weight = release.trained.weight_of(event.event_type, event.rating)
                release.trending.count_live(item, weight, min(event.time, now))
            self._counted.update(dict.fromkeys(marks))
        if len(self._counted) > 2 * MAX_REMEMBERED:
            self._counted = dict.fromkeys(list(self._counted)[-MAX_REMEMBERED:])
