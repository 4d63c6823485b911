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
from endcap_training.timeline import Timeline

PENALTIES = {"recommend": [12.0, 3.0, 48.0], "next_item": [80.0]}  # the usual one first
SEARCHED = 12_000  # of a larger catalogue, the penalties are compared on this many items
FADES = (1.0, 0.98, 0.9, 0.7)
NEXT_FADE = 0.75
DEPTH = 30  # NDCG this deep is steadier than NDCG@10
SAMPLE = 2000


def write_neighbours(folder: Path, rehearsal: Rehearsal, sequential: bool, seconds: float) -> SourceEntry:
    """It also joins the rehearsal. After so many seconds, nothing more is searched."""
    started, items = time.monotonic(), rehearsal.catalogue.released
    routes: dict[str, dict[str, float]] = {}
    settings = {}

    def problem(route: Route, timeline: Timeline) -> Problem:
        if route == "next_item":
            return neighbours.what_follows(timeline, items, NEXT_FADE)
        return neighbours.liked_together(timeline, items)

    # The sample of steps that fits in memory says too little of a huge catalogue.
    wanted: list[Route] = ["recommend", "next_item"] if sequential and items <= MOST_TARGETS else ["recommend"]
    for route in wanted:
        penalties, power = PENALTIES[route], 0.5 if route == "recommend" else 1.0
        fades = [NEXT_FADE] if route == "next_item" else FADES if sequential else FADES[:1]
        penalty, fade = penalties[0], fades[0]
        if rehearsal.questions:
            penalties = penalties if time.monotonic() < started + seconds else penalties[:1]
            older, partly = problem(route, rehearsal.older), len(penalties) > 1 and items > 1.5 * SEARCHED
            solved = dict(
                zip(penalties, neighbours.solve(older, penalties, SEARCHED if partly else items), strict=True)
            )
            fade = max(fades, key=lambda each: _score(rehearsal, route, solved[penalty], each, power))
            penalty = max(solved, key=lambda each: _score(rehearsal, route, solved[each], fade, power))
            (weights,) = neighbours.solve(older, [penalty]) if partly else [solved[penalty]]
            neighbours.write_weights(rehearsal.folder / "neighbours", route, weights)
        (weights,) = neighbours.solve(problem(route, rehearsal.everything), [penalty])
        neighbours.write_weights(folder, route, weights)
        routes[route], settings[route] = {"fade": fade, "power": power}, {"penalty": penalty, "fade": fade}
    entry = SourceEntry(
        kind="neighbours", serving={"routes": routes}, settings=settings, seconds=time.monotonic() - started
    )
    if rehearsal.questions:
        rehearsal.add("neighbours", entry, rehearsal.folder / "neighbours")
    return entry


def _score(rehearsal: Rehearsal, route: Route, weights: sparse.csr_array, fade: float, power: float) -> float:
    questions, served = rehearsal.questions[route], neighbours.served(weights)
    real = np.flatnonzero(~questions.is_visit)
    lists = np.full((len(questions), DEPTH), -1)
    for batch in questions.batches(rehearsal.catalogue, real[:: 1 + len(real) // SAMPLE]):
        scores = neighbour_scores(batch.histories, served, fade, power)
        items, values = scores.top(DEPTH, batch.eligible)
        lists[batch.numbers] = np.where(values > -np.inf, items, -1)
    return questions.score(lists)
