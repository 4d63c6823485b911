"""Chooses the settings of `neighbours` on the held-out events, then solves it for every event."""

import time
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.manifest import SourceEntry
from endcap.query import Route
from endcap.sources.sparse import neighbour_scores
from endcap_training.auto import neighbours
from endcap_training.auto.neighbours import MOST_TARGETS, Problem
from endcap_training.auto.rehearsal import Rehearsal
from endcap_training.split import ROUTES
from endcap_training.timeline import Timeline

NEXT_FADE = 0.75
PENALTIES = {"recommend": [12.0, 3.0, 48.0], "next_item": [80.0]}  # the usual one first
FADES = {"recommend": [1.0, 0.98, 0.9, 0.7], "next_item": [NEXT_FADE]}  # likewise
POWERS = {"recommend": 0.5, "next_item": 1.0}
SEARCHED = 12_000  # of a larger catalogue, the penalties are compared on this many items
DEPTH = 30  # NDCG this deep is steadier than NDCG@10
SAMPLE = 2000


def write_neighbours(folder: Path, rehearsal: Rehearsal, seconds: float) -> SourceEntry:
    """It also joins the rehearsal. After so many seconds, no more penalties are compared."""
    started, split, items = time.monotonic(), rehearsal.split, rehearsal.catalogue.released
    ordered, serving, settings = split.timeline.ordered, {}, {}
    # The sample of steps that fits in memory says too little of a huge catalogue.
    for route in ROUTES if ordered and items <= MOST_TARGETS else ROUTES[:1]:
        penalties = PENALTIES[route] if time.monotonic() < started + seconds else PENALTIES[route][:1]
        fades = FADES[route] if ordered else FADES[route][:1]
        penalty, fade = _rehearsed(rehearsal, route, penalties, fades) if split.questions else (penalties[0], fades[0])
        neighbours.write_weights(folder, route, *neighbours.solve(_problem(route, split.timeline, items), [penalty]))
        serving[route], settings[route] = {"fade": fade, "power": POWERS[route]}, {"penalty": penalty, "fade": fade}
    entry = SourceEntry(
        kind="neighbours", serving={"routes": serving}, settings=settings, seconds=time.monotonic() - started
    )
    if split.questions:
        rehearsal.add("neighbours", entry, rehearsal.folder / "neighbours")
    return entry


def _problem(route: Route, timeline: Timeline, items: int) -> Problem:
    if route == "next_item":
        return neighbours.what_follows(timeline, items, NEXT_FADE)
    return neighbours.liked_together(timeline, items)


def _rehearsed(rehearsal: Rehearsal, route: Route, penalties: list[float], fades: list[float]) -> tuple[float, float]:
    """The best penalty and fade. Their weights, from the older events, are written into the rehearsal's folder."""
    items = rehearsal.catalogue.released
    problem, partly = _problem(route, rehearsal.split.older, items), len(penalties) > 1 and items > 1.5 * SEARCHED
    solved = dict(zip(penalties, neighbours.solve(problem, penalties, SEARCHED if partly else items), strict=True))
    fade = max(fades, key=lambda each: _score(rehearsal, route, solved[penalties[0]], each))
    penalty = max(penalties, key=lambda each: _score(rehearsal, route, solved[each], fade))
    (weights,) = neighbours.solve(problem, [penalty]) if partly else [solved[penalty]]
    neighbours.write_weights(rehearsal.folder / "neighbours", route, weights)
    return penalty, fade


def _score(rehearsal: Rehearsal, route: Route, weights: sparse.csr_array, fade: float) -> float:
    questions, served = rehearsal.split.questions[route], neighbours.served(weights)
    real = np.flatnonzero(~questions.is_visit)
    lists = np.full((len(questions), DEPTH), -1)
    for batch in questions.batches(rehearsal.catalogue, real[:: 1 + len(real) // SAMPLE]):
        scores = neighbour_scores(batch.histories, served, fade, POWERS[route])
        items, values = scores.top(DEPTH, batch.eligible)
        lists[batch.numbers] = np.where(values > -np.inf, items, -1)
    return questions.score(lists)
