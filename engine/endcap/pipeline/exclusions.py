"""The items that single queries of a batch must not get."""

import time
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.errors import InputError
from endcap.events.weights import STRENGTHS
from endcap.histories import Histories
from endcap.pipeline.request import Query, Rules
from endcap.release.release import Release


def hidden(release: Release, rules: Rules, queries: Sequence[Query], histories: Histories) -> tuple[Ints, Ints]:
    """Pairs of a query's row and an item: those that it has seen or names, and the substitutes of a cart's."""
    rows, items = histories.rows, histories.events["item"]
    if not (hides := _hiding_events(release, rules, histories)).all():
        rows, items = rows[hides], items[hides]
    named_rows, named = [], []
    for row, query in enumerate(queries):
        for item_id in (*query.exclude, *query.shown):
            if (item := release.catalogue.find(item_id)) >= 0:
                named_rows.append(row)
                named.append(item)
    parts = [(rows, items), (np.array(named_rows, np.int64), np.array(named, np.int64))]
    if rules.route == "bought_together" and release.substitutes:
        parts.append(release.substitutes.of(histories))
    return np.concatenate([rows for rows, _ in parts]), np.concatenate([items for _, items in parts])


def _hiding_events(release: Release, rules: Rules, histories: Histories) -> Bools:
    events = histories.events
    usual = "allow" if rules.model == "repeat" else release.manifest.seen
    seen = rules.seen or ("hide" if rules.hide or rules.hide_days or rules.repeatable else usual)
    if seen == "allow":
        hides = np.zeros(len(events), bool)
    elif rules.hide:
        # Any type may be in some history, so only what looks like a slip is refused.
        for name in set(rules.hide) - {*STRENGTHS, *release.manifest.event_types}:
            if close := get_close_matches(name, STRENGTHS, 1, 0.85):
                raise InputError(f"hide: There is no event type {name!r}. Did you mean {close[0]!r}?")
        hides = np.isin(events["kind"], [release.trained.kinds.get(name, -1) for name in rules.hide])
    else:
        hides = events["kind"] != release.trained.impression
    if rules.hide_days:
        hides &= events["time"] > time.time() - rules.hide_days * 86400
    if rules.repeatable:
        hides &= ~release.catalogue.matching(rules.repeatable)[events["item"]]
    return hides
