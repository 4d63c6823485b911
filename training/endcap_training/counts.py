"""How much each item is liked, lately or ever, and the two sources that are no more than that."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from endcap.arrays import Floats, offsets_of
from endcap.manifest import SourceEntry
from endcap.sources.counts import TREND_HALF_LIFE
from endcap.trained_events import came_live
from endcap_training.dataset import Dataset

MOST_VOTES = 3  # of one owner for one item
SHORTEST_HALF_LIFE = 14 * 24 * 3600
STEADY_EVENTS = 10_000  # a half-life spans at least this many, or a quiet shop's bestsellers would be noise


def liked_matrix(dataset: Dataset, half_life: float = math.inf, until: float = 0) -> sparse.csr_array:
    """[owners, items] the summed weight of each owner's liked events, faded up to `until` where there are times."""
    events = dataset.events
    liked = events.strength > 0
    weights = events.strength[liked] / np.float32(dataset.usual_strength)
    if dataset.order == "timestamp" and half_life < math.inf:
        weights *= np.exp2(((events.time[liked] - until).astype(np.float32) / float(half_life)).clip(-60, 0))
    offsets = offsets_of(np.bincount(events.owner[liked], minlength=dataset.owners))
    offsets = offsets.astype(sparse.get_index_dtype(maxval=len(weights)))  # or the items would be widened to match
    matrix = sparse.csr_array((weights, events.item[liked], offsets), (dataset.owners, len(dataset.item_ids)))
    matrix.sum_duplicates()
    return matrix


def faded_counts(dataset: Dataset, half_life: float, until: float) -> Floats:
    """One owner's repeats count less and less, so that no bot can make a bestseller."""
    liked = liked_matrix(dataset, half_life, until)
    liked.data = (np.log1p(liked.data) / math.log(2)).clip(max=MOST_VOTES)
    return np.bincount(liked.indices, liked.data, liked.shape[1]).astype(np.float64, copy=False)


def write_popular(folder: Path, dataset: Dataset) -> SourceEntry:
    times = np.sort(dataset.events.time[dataset.events.strength > 0])[-STEADY_EVENTS:].clip(max=dataset.end)
    half_life = max(SHORTEST_HALF_LIFE, float(np.ptp(times)) if len(times) else 0)
    counts = faded_counts(dataset, half_life, dataset.end)
    folder.mkdir(parents=True)
    np.save(folder / "scores.npy", (counts / (counts.max() or 1)).astype(np.float32))
    settings = {"half_life_days": half_life / 86400} if dataset.order == "timestamp" else {}
    return SourceEntry(kind="popular", settings=settings)


def write_trending(folder: Path, dataset: Dataset, now: float) -> SourceEntry:
    counts = faded_counts(dataset, TREND_HALF_LIFE, dataset.last_event)
    if dataset.order != "timestamp":  # only live events say what sold lately, so any of them goes ahead
        dataset = replace(
            dataset, events=dataset.events[came_live(dataset.events.time, dataset.events.key)], order="timestamp"
        )
        counts = counts / (2 * counts.max() or 1) + faded_counts(dataset, TREND_HALF_LIFE, dataset.last_event)
    folder.mkdir(parents=True)
    np.save(folder / "scores.npy", counts.astype(np.float32))
    return SourceEntry(kind="trending", serving={"since": min(dataset.last_event, now), "as_of": now})
