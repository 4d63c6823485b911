"""The items that single queries of a batch must not get."""

import time
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.errors import InputError
from endcap.events.weights import EVENT_WEIGHTS
from endcap.histories import Histories
from endcap.pipeline.request import Options, Query
from endcap.pipeline.tasks import TASKS
from endcap.release.release import Release


def hidden(release: Release, options: Options, queries: Sequence[Query], histories: Histories) -> tuple[Ints, Ints]:
    """Pairs of a query's row and an item: those that it has seen or names, and the substitutes of a cart's."""
    rows, items = histories.rows, histories.events["item"]
    if not (hides := _hiding_events(release, options, histories)).all():
        rows, items = rows[hides], items[hides]
    named_rows, named = [], []
    for row, query in enumerate(queries):
        for item_id in (*query.exclude, *query.shown):
            if (item := release.catalogue.find(item_id)) >= 0:
                named_rows.append(row)
                named.append(item)
    parts = [(rows, items), (np.array(named_rows, np.int64), np.array(named, np.int64))]
    if TASKS[options.task].excludes_substitutes and release.substitutes:
        parts.append(release.substitutes.of(histories))
    return np.concatenate([rows for rows, _ in parts]), np.concatenate([items for _, items in parts])


def _hiding_events(release: Release, options: Options, histories: Histories) -> Bools:
    events = histories.events
    usual = "allow" if options.model == "repeat" else release.manifest.seen
    seen = options.seen or ("hide" if options.hide or options.hide_days or options.repeatable else usual)
    if seen == "allow":
        hides = np.zeros(len(events), bool)
    elif options.hide:
        # Any type may be in some history, so only what looks like a slip is refused.
        for name in set(options.hide) - {*EVENT_WEIGHTS, *release.manifest.event_types}:
            if close := get_close_matches(name, EVENT_WEIGHTS, 1, 0.85):
                raise InputError(f"hide: There is no event type {name!r}. Did you mean {close[0]!r}?")
        hides = np.isin(events["kind"], [release.trained.event_types.get(name, -1) for name in options.hide])
    else:
        hides = events["kind"] != release.trained.impression
    if options.hide_days:
        hides &= events["time"] > time.time() - options.hide_days * 86400
    if options.repeatable:
        hides &= ~release.catalogue.matching(options.repeatable)[events["item"]]
    return hides
