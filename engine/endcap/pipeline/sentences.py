"""The sentences about a shopper's own events. Each says only what those events show."""

from collections import defaultdict

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.events.weights import CANCEL, PURCHASE, RETURN
from endcap.histories import DAY, Histories
from endcap.pipeline.results import ItemReason
from endcap.release.release import Release

# The most telling first. The last is for a type that says no more, such as that of a log without types.
VERBS = ("bought", "put in your cart", "liked", "rated", "clicked on", "viewed", "showed interest in")
BOUGHT, CARTED, LIKED, RATED, CLICKED, VIEWED, OTHER = range(len(VERBS))
VERB_OF_TYPE = {PURCHASE: BOUGHT, "cart": CARTED, "like": LIKED, "rating": RATED, "click": CLICKED, "view": VIEWED}

MIN_GAPS = 3  # between purchases, to speak of a rhythm
MAX_GAPS = 6  # the latest, since habits change
RHYTHM_TOLERANCE = 1.5  # the factor by which a gap may differ from the stated one
MIN_USUAL_PURCHASES = 3
USUAL_DAYS = 180  # within which they were made
MAX_USUAL_DAYS_SINCE = 60


class OwnEvents:
    """One query's positives, less the purchases that they have since returned or cancelled."""

    def __init__(self, release: Release, history: Histories) -> None:
        is_positive = (history.events["weight"] > 0) & ~_is_sent_back(release, history)
        events = history.events[is_positive]
        self.items: Ints = events["item"]
        self._times: Floats = events["time"]
        self._days_ago = history.days_ago[is_positive]
        self._has_clock = release.manifest.ordering == "timestamp"
        self._catalogue = release.catalogue

        type_indices = release.trained.event_types
        self._verbs = np.full(len(events), OTHER)
        for name, verb in VERB_OF_TYPE.items():
            self._verbs[events["kind"] == type_indices.get(name, -1)] = verb
        # A positive with a rating has a good one, unless the release knows no scale to judge it by.
        is_rated = ~np.isnan(events["rating"]) & (self._verbs > LIKED)
        self._verbs[is_rated] = RATED if release.manifest.liked_from is None else LIKED

    def title_of(self, item: int) -> str | None:
        """In a catalogue without titles, the id. None for an item that lacks the title that others have."""
        titles = self._catalogue.columns.get("title")
        if titles is None:
            return self._catalogue.id_of(item)
        title = titles.get(item)
        return None if title is None else str(title)

    def because_of(self, cause: int) -> ItemReason:
        return ItemReason("item", f"Because you {self._did_with(cause, str(self.title_of(cause)))}", cause)

    def because_of_all(self) -> ItemReason:
        verb = self._verbs[0]
        is_one_verb = verb != OTHER and (self._verbs == verb).all()
        return ItemReason("taste", f"Based on what you {VERBS[verb]}" if is_one_verb else "Based on your history")

    def had_before(self, item: int) -> ItemReason:
        purchases = np.flatnonzero((self.items == item) & (self._verbs == BOUGHT))
        if self._has_clock and len(purchases) >= MIN_USUAL_PURCHASES:
            # The lines of one order, and the orders of one day, are one purchase.
            _, firsts = np.unique(self._times[purchases] // DAY, return_index=True)
            purchases = purchases[firsts]
            days_ago = self._days_ago[purchases]
            rhythm = describe_rhythm(np.diff(self._times[purchases]) / DAY, days_ago[-1])
            if rhythm:
                return ItemReason("repeat", f"You buy this about every {rhythm}")
            if (days_ago <= USUAL_DAYS).sum() >= MIN_USUAL_PURCHASES and days_ago[-1] <= MAX_USUAL_DAYS_SINCE:
                return ItemReason("repeat", "One of your usual items")
        return ItemReason("repeat", f"You {self._did_with(item, 'this')} before")

    def _did_with(self, item: int, name: str) -> str:
        verb = self._verbs[self.items == item].min()
        return f"put {name} in your cart" if verb == CARTED else f"{VERBS[verb]} {name}"


def _is_sent_back(release: Release, history: Histories) -> Bools:
    """For each event, whether it is the last purchase of its item before a live return or cancellation.

    Training settles these by order and quantity, which a history lacks. Until then it is better to say too little.
    """
    events = history.events
    type_indices = release.trained.event_types
    is_refund = np.isin(events["kind"], [type_indices.get(RETURN, -1), type_indices.get(CANCEL, -1)])
    is_refund &= events["live"] > 0
    is_purchase = events["kind"] == type_indices.get(PURCHASE, -1)
    is_sent_back = np.zeros(len(events), bool)
    purchases: dict[int, list[int]] = defaultdict(list)
    is_affected = (is_refund | is_purchase) & np.isin(events["item"], events["item"][is_refund])
    for index in np.flatnonzero(is_affected).tolist():
        earlier = purchases[int(events["item"][index])]
        if is_purchase[index]:
            earlier.append(index)
        elif earlier:
            is_sent_back[earlier.pop()] = True
    return is_sent_back


def describe_rhythm(gaps: Floats, days_since: float) -> str | None:
    """Such as `3 weeks`, if the latest gaps, in days, are all near that, and the next purchase isn't long overdue."""
    gaps = gaps[-MAX_GAPS:]
    if len(gaps) < MIN_GAPS:
        return None
    usual_gap = float(np.median(gaps))
    if usual_gap >= 56:
        unit, unit_days = "month", 30.4
    elif usual_gap >= 13 or round(usual_gap) == 7:
        unit, unit_days = "week", 7
    else:
        unit, unit_days = "day", 1
    count = max(1, round(usual_gap / unit_days))
    stated_days = count * unit_days
    if gaps.min() < stated_days / RHYTHM_TOLERANCE or max(gaps.max(), days_since) > stated_days * RHYTHM_TOLERANCE:
        return None
    return unit if count == 1 else f"{count} {unit}s"
