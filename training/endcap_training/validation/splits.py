"""Which events the models learn from, and which are held out to validate them and to fit the rankers."""

import numpy as np

from endcap.arrays import Bools
from endcap.manifest import Seen
from endcap.pipeline.request import Route
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import Timeline, changes, timeline_of, usual_seen
from endcap_training.validation.queries import Questions

ROUTES: tuple[Route, ...] = ("recommend", "next_item")
MOST_QUESTIONS = 16_000  # a route; more made the ranker no better
HELD_OUT_EVENTS, LEAST_SHARE, MOST_SHARE = 40_000, 0.03, 0.2
FEWEST_RETURNING = 100  # people, on both sides of the moment at which a log is cut
FEWEST_STEPS = 50  # with fewer, a score is noise
MOST_STEPS_EACH = {True: 10, False: 100}  # where the steps have an order, and where they don't


class Split:
    """It has no questions if the log is too small to hold any events out."""

    def __init__(self, dataset: Dataset, seed: int, seen: Seen | None = None, most: int = MOST_QUESTIONS) -> None:
        self.dataset, self.seed = dataset, seed
        self.timeline = timeline = timeline_of(dataset, seed)
        self.seen = seen or usual_seen(timeline)
        held = hold_out(timeline, dataset.order, seed)
        self.older = timeline[~held]
        self.questions: dict[Route, Questions] = {}
        if held.any():
            # Without an order there is no next step, and one set of questions serves both routes.
            routes = ROUTES if timeline.ordered else ROUTES[:1]
            asked = [Questions(dataset, timeline, held, route, self.seen, most, seed) for route in routes]
            if not any(each.is_visit.all() for each in asked):
                self.questions = {"recommend": asked[0], "next_item": asked[-1]}


def hold_out(timeline: Timeline, order: str, seed: int) -> Bools:
    """The rows to validate on, which are whole steps and their owners' last. None, if the log is too small."""
    if timeline.ordered and order == "timestamp" and (latest := _after_one_moment(timeline)).any():
        return latest
    return _ends_of_histories(timeline, seed)


def _after_one_moment(timeline: Timeline) -> Bools:
    """The end of the log, so that no model knows what will be in season. None, if that would show too little."""
    events, liked = timeline.events, timeline.liked
    times, none = events.time[changes(timeline.step)][timeline.step], np.zeros(len(events), bool)
    if not liked.any():
        return none
    share = np.clip(HELD_OUT_EVENTS / liked.sum(), LEAST_SHARE, MOST_SHARE)
    held: Bools = times > np.quantile(times[liked], 1 - share, method="lower")
    before, after = (np.bincount(events.owner, liked & side) > 0 for side in (~held, held))
    steps = liked & changes(timeline.step)
    # A log of visits has no one who comes back, but its later visits can be asked about partway through.
    visits = np.bincount(events.owner, steps)[after & ~before] >= 2
    returning = (before & after).sum() + visits.sum() / 5
    shows_what_follows = np.bincount(events.owner, steps & ~held).max() >= 2
    return held if returning >= FEWEST_RETURNING and shows_what_follows else none


def _ends_of_histories(timeline: Timeline, seed: int) -> Bools:
    """The last fifth of the steps of a sample of owners. With an order, half keep theirs to show how histories end."""
    events, ordered = timeline.events, timeline.ordered
    firsts = np.flatnonzero(timeline.liked)
    firsts = firsts[changes(timeline.step[firsts])]
    steps = np.bincount(events.owner[firsts])
    wanted = np.clip(steps // 5, 1, MOST_STEPS_EACH[ordered])
    eligible = np.flatnonzero(steps >= 2)
    sample = np.random.default_rng(seed).permutation(eligible)[: len(eligible) // (2 if ordered else 1)]
    sample = sample[np.cumsum(wanted[sample]) <= (MOST_QUESTIONS if ordered else HELD_OUT_EVENTS)]
    if wanted[sample].sum() < FEWEST_STEPS:
        return np.zeros(len(events), bool)
    cut = np.full(events.owner.max() + 1, len(events))
    cut[sample] = timeline.step[firsts[np.cumsum(steps)[sample] - wanted[sample]]]
    return timeline.step >= cut[events.owner]
