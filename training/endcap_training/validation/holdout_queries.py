"""Whom to ask the engine about, and which answers are right."""

import math
from collections.abc import Iterable

import numpy as np

from endcap.arrays import Ints
from endcap.errors import EndcapError, InputError
from endcap.events.event import Event
from endcap.events.weights import IMPRESSION
from endcap.manifest import Seen
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Options, Query
from endcap.release.release import Release
from endcap_training.data.dataset import Events
from endcap_training.validation.holdout import Holdout

BATCH = 256


def _pairs(events: Events) -> Ints:
    return events.actor.astype(np.int64) << 32 | events.item


def _rows_by_actor(events: Events, actors: Ints) -> Iterable[range]:
    return map(range, events.actor.searchsorted(actors), events.actor.searchsorted(actors, "right"))


class HoldoutQueries:
    """Row `rows[i]`, which asks about `actors[rows[i]]`, wants `items[i]`."""

    def __init__(self, holdout: Holdout, seen: Seen) -> None:
        self._holdout, self.seen = holdout, seen
        train, test = holdout.train, holdout.test
        self._live = train.events[np.arange(0)] if holdout.live is None else holdout.live
        wanted = np.unique(_pairs(test[test.weight > 0]))
        unavailable = [item for item, value in enumerate(train.attributes.get("available", ())) if value is False]
        unfair = {
            "newcomers": ~np.isin(wanted >> 32, train.events.actor),
            "already_seen": np.isin(wanted, self._seen() if seen == "hide" else []),
            "unavailable": np.isin(wanted & 0xFFFFFFFF, unavailable),
        }
        self.left_out = {reason: int(which.sum()) for reason, which in unfair.items()}  # pairs of an actor and an item
        wanted = wanted[~np.any(list(unfair.values()), axis=0)]
        if not len(wanted):
            raise InputError(
                f"Nothing can be scored. Of {np.count_nonzero(test.weight):,} liked held-out events, none is "
                "of an item that could be shown to someone with earlier events. Try another --split, or --seen allow."
            )
        self.actors, self.rows = np.unique(wanted >> 32, return_inverse=True)
        self.items = wanted & 0xFFFFFFFF

    def lists(self, release: Release, options: Options, k: int) -> Ints:
        """[actors, k] what the service would answer, padded with -1. The route and `seen` are the exam's."""
        options = options._replace(task=self._holdout.task, seen=self.seen)
        lists = np.full((len(self.actors), k), -1)
        for start in range(0, len(self.actors), BATCH):
            actors = self.actors[start : start + BATCH]
            for row, answer in enumerate(
                rank(release, self._queries(actors, options, k), self._live_histories(actors)), start
            ):
                if isinstance(answer, EndcapError):
                    raise answer
                lists[row, : len(answer.items)] = [release.catalogue.find(entry["item_id"]) for entry in answer.items]
        return lists

    def _seen(self) -> Ints:
        train = self._holdout.train
        hides = np.array([kind != IMPRESSION for kind in train.event_types], bool)
        return np.concatenate([_pairs(events[hides[events.event_type]]) for events in (train.events, self._live)])

    def _queries(self, actors: Ints, options: Options, k: int) -> list[Query]:
        users, item_ids = self._holdout.train.user_ids, self._holdout.train.item_ids
        queries = [Query(options, k, users[actor] if actor < len(users) else None) for actor in actors.tolist()]
        if (excluded := self._holdout.excluded) is None:
            return queries
        return [
            query._replace(exclude=[item_ids[item] for item in excluded.item[rows] if item < len(item_ids)])
            for query, rows in zip(queries, _rows_by_actor(excluded, actors), strict=True)
        ]

    def _live_histories(self, actors: Ints) -> list[LiveHistory]:
        """A release can't look a guest up, so their events come as a live session's would."""
        train = self._holdout.train
        spans = zip(actors, _rows_by_actor(train.events, actors), _rows_by_actor(self._live, actors), strict=True)
        return [
            LiveHistory(
                self._sent(train.events, old if actor >= len(train.user_ids) else ()) + self._sent(self._live, new)
            )
            for actor, old, new in spans
        ]

    def _sent(self, events: Events, rows: Iterable[int]) -> list[Event]:
        item_ids, kinds = self._holdout.train.item_ids, self._holdout.train.event_types
        sent = []
        for row in rows:
            item, time, rating = events.item.item(row), events.time.item(row), events.rating.item(row)
            if item < len(item_ids):
                deed = item_ids[item], kinds[events.event_type[row]], None if math.isnan(rating) else rating
                sent.append(Event(row, time, f"{row + 1:016x}", *deed, None, None, None))
        return sent
