"""Which items may be called bestsellers, popular or trending.

An item's source doesn't say: `popular` and `trending` fill a list with anything, even with what no one has ever seen.
"""

from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from endcap.arrays import Bools, Floats, Ints, pair_key, split_pair
from endcap.events.weights import PURCHASE
from endcap.histories import DAY, Histories
from endcap.pipeline.steps import Steps
from endcap.release.release import Release

MIN_ACTORS = 3  # behind any claim
BESTSELLER_SHARE = 0.05  # of the listed items that have that many
POPULAR_SHARE = 0.2
MIN_TOP_ITEMS = 10  # so that a small catalogue has some
WEEK = 7 * DAY
EARLIER_WEEKS = 12  # that the last one is compared with
TRENDING_RATIO = 2
TRENDING_DEVIATIONS = 3  # or chance alone would make a trend of many rare items
EVENTS_PER_STEP = 50_000


class Demand(NamedTuple):
    """For each item of a release."""

    is_bestseller: Bools  # among the most bought, and still popular
    is_popular: Bools  # among those with the most recent interest of any sort
    is_trending: Bools  # in the last week of the training data


_demands: WeakKeyDictionary[Release, Demand] = WeakKeyDictionary()


def demand_of(release: Release, histories: Histories) -> Steps[Demand]:
    """As of the time of these queries. The release's events are counted when it is first asked."""
    if release not in _demands:
        _demands[release] = yield from _measure(release, histories)
    demand = _demands[release]
    data_age = histories.now[0] - histories.lag - release.manifest.last_event
    return demand._replace(is_trending=demand.is_trending & (data_age <= WEEK))


def _measure(release: Release, histories: Histories) -> Steps[Demand]:
    size = release.catalogue.release_size
    buyers, last_week, earlier_weeks = yield from _count_actors(release)
    recent_interest = release.sources["popular"].score_batch(histories.only(0), {}).score_items(np.arange(size))[0]
    is_listed = release.catalogue.listed[:size]
    max_items = int(is_listed.sum()) // 2
    has_interest = is_listed & (release.catalogue.counts >= MIN_ACTORS)
    is_popular = _is_top(recent_interest, has_interest, POPULAR_SHARE, max_items)
    is_bestseller = _is_top(buyers, is_listed & (buyers >= MIN_ACTORS), BESTSELLER_SHARE, max_items) & is_popular
    if release.manifest.ordering != "timestamp" or not earlier_weeks.any():
        return Demand(is_bestseller, is_popular, np.zeros(size, bool))
    # What the item would have had at its earlier share of the shop's activity or, in a slump, at its earlier rate.
    expected = earlier_weeks * max(last_week.sum() / earlier_weeks.sum(), 1 / EARLIER_WEEKS)
    is_clear = last_week >= expected + TRENDING_DEVIATIONS * np.sqrt(expected + 1)
    return Demand(is_bestseller, is_popular, is_clear & (last_week >= TRENDING_RATIO * expected))


def _count_actors(release: Release) -> Steps[Ints]:
    """[3, items] the actors who ever bought each, those with interest in the last week, and in each earlier one."""
    trained = release.trained
    counts = np.zeros((3, release.catalogue.release_size), np.int64)
    purchase = trained.event_types.get(PURCHASE, -1)
    first_actors = trained.offsets.searchsorted(np.arange(0, len(trained.records), EVENTS_PER_STEP))
    for first, end in pairwise([*first_actors, len(trained.offsets) - 1]):
        offsets = trained.offsets[first : end + 1]
        events = trained.records[offsets[0] : offsets[-1]]
        actors = np.arange(end - first).repeat(np.diff(offsets))
        is_positive = events["weight"] > 0
        weeks_back = ((release.manifest.last_event - events["time"]) // WEEK).astype(np.int64)
        actor_weeks = actors * (EARLIER_WEEKS + 1) + weeks_back
        counted = [
            (actors, events["kind"] == purchase),
            (actors, weeks_back == 0),
            (actor_weeks, (weeks_back > 0) & (weeks_back <= EARLIER_WEEKS)),
        ]
        for count, (units, is_counted) in zip(counts, counted, strict=True):
            rows = np.flatnonzero(is_counted & is_positive)
            # Sorting takes a fraction of the time of `np.unique`, which hashes.
            keys = np.sort(pair_key(units[rows], events["item"][rows]))
            _, items = split_pair(keys[np.diff(keys, prepend=-1) != 0])
            np.add.at(count, items, 1)
            yield
    return counts


def _is_top(values: Floats | Ints, qualifies: Bools, share: float, max_items: int) -> Bools:
    """That share of the qualifying items, and none that ties with one outside it.

    The others don't count, or a long tail of dead ids would lift every real item to the top.
    """
    contenders = values[qualifies]
    limit = min(max(MIN_TOP_ITEMS, int(share * len(contenders))), max_items)
    if limit >= len(contenders):
        return qualifies
    is_top: Bools = qualifies & (values > np.partition(contenders, -limit - 1)[-limit - 1])
    return is_top
