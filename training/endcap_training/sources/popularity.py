"""How much each item is liked, lately or ever, and the two sources that are no more than that."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from endcap.manifest import PopularServing, SourceEntry, TrendingServing
from endcap.release.interactions import came_live
from endcap.sources.popularity import TREND_HALF_LIFE
from endcap_training.data.dataset import Dataset
from endcap_training.data.matrices import faded_counts

SHORTEST_HALF_LIFE = 14 * 24 * 3600
STEADY_EVENTS = 10_000  # a half-life spans at least this many, or a quiet shop's bestsellers would be noise


def write_popular(folder: Path, dataset: Dataset) -> SourceEntry:
    times = np.sort(dataset.events.time[dataset.events.weight > 0])[-STEADY_EVENTS:].clip(max=dataset.end)
    half_life = max(SHORTEST_HALF_LIFE, float(np.ptp(times)) if len(times) else 0)
    counts = faded_counts(dataset, half_life, dataset.end)
    folder.mkdir(parents=True)
    np.save(folder / "scores.npy", (counts / (counts.max() or 1)).astype(np.float32))
    settings = {"half_life_days": half_life / 86400} if dataset.ordering == "timestamp" else {}
    return SourceEntry(serving=PopularServing(), settings=settings)


def write_trending(folder: Path, dataset: Dataset, now: float) -> SourceEntry:
    counts = faded_counts(dataset, TREND_HALF_LIFE, dataset.last_event)
    if dataset.ordering != "timestamp":  # only live events say what sold lately, so any of them goes ahead
        dataset = replace(
            dataset, events=dataset.events[came_live(dataset.events.time, dataset.events.key)], ordering="timestamp"
        )
        counts = counts / (2 * counts.max() or 1) + faded_counts(dataset, TREND_HALF_LIFE, dataset.last_event)
    folder.mkdir(parents=True)
    np.save(folder / "scores.npy", counts.astype(np.float32))
    return SourceEntry(
        serving=TrendingServing(half_life=TREND_HALF_LIFE, since=min(dataset.last_event, now), as_of=now)
    )
