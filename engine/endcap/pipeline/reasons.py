"""Why an item is on a list. A cause is named only if the item's score really falls without it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.histories import Histories
from endcap.pipeline.request import ScoredItem
from endcap.release.release import Release

SUSPECTS = 16  # a history's latest items are tried as causes, and so is the recommended item itself
LONGEST = 1000  # events; a history is scored again for each suspect, so a longer one is cut
EXPLAINED = 50  # later places get the reason of their source alone
VERBS = {"purchase": "bought", "view": "viewed", "click": "viewed", "like": "liked", "rating": "liked"}
GENERAL = {"popular": ("popular", "A bestseller"), "trending": ("trending", "Trending now")}
# For an item that no single event accounts for.
BROAD = {"repeat": ("repeat", "One of your usual items"), "content": ("taste", "Like the items that you chose")}
TASTE = ("taste", "Liked by people with your taste")

# From histories and one query's picks to two [histories, picks] tables: the list's scores, and each pick's source's.
Rescore = Callable[[Histories, list[ScoredItem]], tuple[Floats, Floats]]


def reasons_for(
    release: Release, history: Histories, picks: list[ScoredItem], rescore: Rescore
) -> list[dict[str, Any]]:
    """`history` is of one query."""
    reasons = [
        dict(zip(("kind", "text"), (GENERAL | BROAD).get(source, TASTE), strict=True), item_id=None)
        for _, _, source in picks
    ]
    if len(history.events) > LONGEST:
        history = replace(history, rows=history.rows[-LONGEST:], events=history.events[-LONGEST:])
    positive = history.events["item"][history.positive_places].tolist()
    picks = picks[:EXPLAINED]
    if not positive or all(source in GENERAL for _, _, source in picks):
        return reasons
    own = {item for item, _, _ in picks}.intersection(positive)
    suspects = list({*list(dict.fromkeys(reversed(positive)))[:SUSPECTS], *own})
    listed, sourced = rescore(_without_each(history, np.array([-1, *suspects])), picks)
    with np.errstate(invalid="ignore"):
        falls = np.where(listed[1:] < listed[0], np.nan_to_num(sourced[0] - sourced[1:]), 0)
    for place, (item, _, source) in enumerate(picks):
        if item in own and listed[1 + suspects.index(item), place] < listed[0, place]:
            reasons[place] = _because(release, history, item, item)
        elif source not in GENERAL and falls[:, place].max() > 0:
            reasons[place] = _because(release, history, item, suspects[falls[:, place].argmax()])
    return reasons


def _without_each(history: Histories, items: Ints) -> Histories:
    """The one history again for each item, without that item's events."""
    rows, places = np.nonzero(history.events["item"] != items[:, None])
    trained = history.events[(history.events["live"] == 0) & (history.events["weight"] > 0)]
    return replace(
        history,
        users=history.users.repeat(len(items)),
        now=history.now.repeat(len(items)),
        rows=rows,
        events=history.events[places],
        ablated_item=np.where(np.isin(items, trained["item"]), items, -1),
    )


def _because(release: Release, history: Histories, item: int, cause: int) -> dict[str, Any]:
    catalogue, places = release.catalogue, history.positive_places
    places = places[history.events["item"][places] == cause]
    events = history.events[places]
    kind = list(release.trained.event_types)[events["kind"][events["weight"].argmax()]]
    verb = VERBS.get(kind, "chose" if np.isnan(events["rating"]).all() else "liked")
    if cause != item:
        title = catalogue.attributes(cause).get("title") or catalogue.id_of(cause)
        text = f"Because you put {title} in your cart" if kind == "cart" else f"Because you {verb} {title}"
        return {"kind": "item", "text": text, "item_id": catalogue.id_of(cause)}
    days = np.unique(history.days_ago[places[events["weight"] == events["weight"].max()]].round())
    if kind == "purchase" and len(days) > 2 and release.manifest.order == "timestamp":
        text = f"You buy this about every {_span(float(np.median(np.diff(days))))}"
    else:
        text = "You put this in your cart" if kind == "cart" else f"You {verb} this before"
    return {"kind": "repeat", "text": text, "item_id": catalogue.id_of(cause)}


def _span(days: float) -> str:
    unit, length = ("month", 30.4) if days >= 56 else ("week", 7) if days >= 6.5 else ("day", 1)
    count = max(1, round(days / length))
    return unit if count == 1 else f"{count} {unit}s"
