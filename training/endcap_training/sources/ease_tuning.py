"""Chooses the settings of `neighbours` on the held-out events, then solves it for every event."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.manifest import SourceEntry
from endcap.pipeline.request import Route
from endcap.sources.item_item import neighbour_scores
from endcap_training.data.sequences import Timeline
from endcap_training.sources import ease
from endcap_training.sources.ease import MOST_TARGETS, Problem
from endcap_training.validation.sources import Rehearsal
from endcap_training.validation.splits import ROUTES

NEXT_FADE = 0.75
PENALTIES = {"recommend": [12.0, 3.0, 48.0], "next_item": [80.0]}  # the usual one first
FADES = {"recommend": [1.0, 0.98, 0.9, 0.7], "next_item": [NEXT_FADE]}  # likewise
POWERS = {"recommend": 0.5, "next_item": 1.0}
# A larger catalogue takes this penalty. Comparing them on a part of it favoured too high a one.
MOST_SEARCHED, LARGE_PENALTY = 18_000, 24.0
DEPTH = 30  # NDCG this deep is steadier than NDCG@10
SAMPLE = 2000
LEEWAY = 3  # times its share of the budget; the networks make up for it, and lose less by that


def write_neighbours(folder: Path, rehearsal: Rehearsal, seconds: float) -> SourceEntry:
    """It also joins the rehearsal. Where it would take far longer than `seconds`, it is solved roughly."""
    started, split, items = time.monotonic(), rehearsal.split, rehearsal.catalogue.released
    ordered, serving, settings = split.timeline.ordered, {}, {}
    # The sample of steps that fits in memory says too little of a huge catalogue.
    routes = ROUTES if ordered and items <= MOST_TARGETS else ROUTES[:1]
    solves = sum(len(PENALTIES[route]) + 1 for route in routes)
    rough = solves * ease.seconds_to_solve(items) > LEEWAY * seconds
    for route in routes:
        penalties, fades = PENALTIES[route][: 1 if rough else None], FADES[route][: None if ordered else 1]
        if route == "recommend" and items > MOST_SEARCHED:
            penalties = [LARGE_PENALTY]
        penalty, fade = penalties[0], fades[0]
        if split.questions:
            penalty, fade = _rehearsed(rehearsal, route, penalties, fades, rough)
        (weights,) = ease.solve(_problem(route, split.timeline, items), [penalty], rough=rough)
        ease.write_weights(folder, route, weights)
        serving[route], settings[route] = {"fade": fade, "power": POWERS[route]}, {"penalty": penalty, "fade": fade}
    entry = SourceEntry(
        kind="neighbours", serving={"routes": serving}, settings=settings, seconds=time.monotonic() - started
    )
    if split.questions:
        rehearsal.add("neighbours", entry, rehearsal.folder / "neighbours")
    return entry


def _problem(route: Route, timeline: Timeline, items: int) -> Problem:
    if route == "next_item":
        return ease.what_follows(timeline, items, NEXT_FADE)
    return ease.liked_together(timeline, items)


def _rehearsed(
    rehearsal: Rehearsal, route: Route, penalties: list[float], fades: list[float], rough: bool
) -> tuple[float, float]:
    """The best penalty and fade. Their weights, from the older events, are written into the rehearsal's folder."""
    problem = _problem(route, rehearsal.split.older, rehearsal.catalogue.released)
    solved = dict(zip(penalties, ease.solve(problem, penalties, rough), strict=True))
    fade = _best(fades, lambda each: _score(rehearsal, route, solved[penalties[0]], each))
    penalty = _best(penalties, lambda each: _score(rehearsal, route, solved[each], fade))
    ease.write_weights(rehearsal.folder / "neighbours", route, solved[penalty])
    return penalty, fade


def _best(values: list[float], score: Callable[[float], float]) -> float:
    return max(values, key=score) if len(values) > 1 else values[0]


def _score(rehearsal: Rehearsal, route: Route, weights: sparse.csr_array, fade: float) -> float:
    questions, served = rehearsal.split.questions[route], ease.served(weights)
    real = np.flatnonzero(~questions.is_visit)
    lists = np.full((len(questions), DEPTH), -1)
    for batch in questions.batches(rehearsal.catalogue, real[:: 1 + len(real) // SAMPLE]):
        scores = neighbour_scores(batch.histories, served, fade, POWERS[route])
        items, values = scores.top(DEPTH, batch.eligible)
        lists[batch.numbers] = np.where(values > -np.inf, items, -1)
    return questions.score(lists)
