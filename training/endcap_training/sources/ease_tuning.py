"""Chooses the settings of `neighbours` on the held-out events, then solves it for every event."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.manifest import HistoryWeighting, ItemItemServing, SourceEntry
from endcap.pipeline.request import TaskName
from endcap.sources.item_item import neighbour_scores
from endcap_training.data.sequences import Sequences
from endcap_training.sources import ease
from endcap_training.sources.ease import MAX_TARGETS, Problem
from endcap_training.validation.sources import ValidationSources
from endcap_training.validation.splits import TRAINED_TASKS

NEXT_FADE = 0.75
PENALTIES = {"recommend": [12.0, 3.0, 48.0], "next_item": [80.0]}  # the usual one first
FADES = {"recommend": [1.0, 0.98, 0.9, 0.7], "next_item": [NEXT_FADE]}  # likewise
POWERS = {"recommend": 0.5, "next_item": 1.0}
# A larger catalogue takes this penalty. Comparing them on a part of it favoured too high a one.
MAX_SEARCHED, LARGE_PENALTY = 18_000, 24.0
DEPTH = 30  # NDCG this deep is steadier than NDCG@10
SAMPLE = 2000
LEEWAY = 3  # times its share of the budget; the networks make up for it, and lose less by that


def write_neighbours(folder: Path, validation: ValidationSources, seconds: float) -> SourceEntry:
    """It also joins the rehearsal. Where it would take far longer than `seconds`, it is solved roughly."""
    started, split, items = time.monotonic(), validation.split, validation.catalogue.released
    ordered, serving, settings = split.sequences.ordered, {}, {}
    # The sample of steps that fits in memory says too little of a huge catalogue.
    routes = TRAINED_TASKS if ordered and items <= MAX_TARGETS else TRAINED_TASKS[:1]
    solves = sum(len(PENALTIES[task]) + 1 for task in routes)
    rough = solves * ease.seconds_to_solve(items) > LEEWAY * seconds
    for task in routes:
        penalties, fades = PENALTIES[task][: 1 if rough else None], FADES[task][: None if ordered else 1]
        if task == "recommend" and items > MAX_SEARCHED:
            penalties = [LARGE_PENALTY]
        penalty, fade = penalties[0], fades[0]
        if split.questions:
            penalty, fade = _rehearsed(validation, task, penalties, fades, rough)
        (weights,) = ease.solve(_problem(task, split.sequences, items), [penalty], rough=rough)
        ease.write_weights(folder, task, weights)
        serving[task], settings[task] = (
            HistoryWeighting(decay=fade, power=POWERS[task]),
            {"penalty": penalty, "fade": fade},
        )
    entry = SourceEntry(serving=ItemItemServing(tasks=serving), settings=settings, seconds=time.monotonic() - started)
    if split.questions:
        validation.add("neighbours", entry, validation.folder / "neighbours")
    return entry


def _problem(task: TaskName, sequences: Sequences, items: int) -> Problem:
    if task == "next_item":
        return ease.what_follows(sequences, items, NEXT_FADE)
    return ease.positive_together(sequences, items)


def _rehearsed(
    validation: ValidationSources, task: TaskName, penalties: list[float], fades: list[float], rough: bool
) -> tuple[float, float]:
    """The best penalty and fade. Their weights, from the older events, are written into the rehearsal's folder."""
    problem = _problem(task, validation.split.train, validation.catalogue.released)
    solved = dict(zip(penalties, ease.solve(problem, penalties, rough), strict=True))
    fade = _best(fades, lambda each: _score(validation, task, solved[penalties[0]], each))
    penalty = _best(penalties, lambda each: _score(validation, task, solved[each], fade))
    ease.write_weights(validation.folder / "neighbours", task, solved[penalty])
    return penalty, fade


def _best(values: list[float], score: Callable[[float], float]) -> float:
    return max(values, key=score) if len(values) > 1 else values[0]


def _score(validation: ValidationSources, task: TaskName, weights: sparse.csr_array, fade: float) -> float:
    questions, served = validation.split.questions[task], ease.served(weights)
    real = np.flatnonzero(~questions.is_simulated_session)
    lists = np.full((len(questions), DEPTH), -1)
    for batch in questions.batches(validation.catalogue, real[:: 1 + len(real) // SAMPLE]):
        scores = neighbour_scores(batch.histories, served, fade, POWERS[task])
        items, values = scores.top_k(DEPTH, batch.eligible)
        lists[batch.numbers] = np.where(values > -np.inf, items, -1)
    return questions.score(lists)
