"""Writes the parts of a release, in the forms that the engine reads."""

import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from endcap.arrays import Floats, offsets_of
from endcap.history import RECORD, came_live
from endcap.index import ItemIndex
from endcap.manifest import SourceEntry
from endcap.sources.counts import TREND_HALF_LIFE
from endcap.vocabulary import Vocabulary
from endcap_models.export import Export
from endcap_training.dataset import Dataset, Events
from endcap_training.fit import Fitted
from endcap_training.graphs import write_graph

MOST_VOTES = 3  # of one owner for one item
SHORTEST_HALF_LIFE = 14 * 24 * 3600
STEADY_EVENTS = 10_000  # a half-life spans at least this many, or a quiet shop's bestsellers would be noise


def usual_strength(dataset: Dataset) -> float:
    strengths = dataset.events.strength[dataset.events.strength > 0]
    return float(np.quantile(strengths, 0.5, method="lower")) if len(strengths) else 1.0


def last_event(dataset: Dataset) -> float:
    return float(dataset.events.time.max(initial=0)) if dataset.order == "timestamp" else 0.0


def liked_matrix(dataset: Dataset, half_life: float = math.inf) -> sparse.csr_array:
    """[owners, items] the summed weight of each owner's liked events, faded by their age where there are times."""
    events = dataset.events
    liked = events.strength > 0
    weights = events.strength[liked].astype(np.float64) / usual_strength(dataset)
    if dataset.order == "timestamp":
        latest = min(last_event(dataset), time.time())  # one row dated next year mustn't fade all the others
        weights *= 0.5 ** ((latest - events.time[liked]) / half_life).clip(0, 60)
    return sparse.csr_array(
        (weights, (events.owner[liked], events.item[liked])), (dataset.owners, len(dataset.item_ids))
    )


def faded_counts(dataset: Dataset, half_life: float) -> Floats:
    """One owner's repeats count less and less, so that no bot can make a bestseller."""
    liked = liked_matrix(dataset, half_life)
    liked.data = (np.log1p(liked.data) / math.log(2)).clip(max=MOST_VOTES)
    return liked.sum(axis=0)


def write_popular(folder: Path, dataset: Dataset) -> SourceEntry:
    times = np.sort(dataset.events.time[dataset.events.strength > 0])[-STEADY_EVENTS:]
    half_life = max(SHORTEST_HALF_LIFE, float(np.ptp(times)) if len(times) else 0)
    counts = faded_counts(dataset, half_life)
    folder.mkdir(parents=True)
    np.save(folder / "scores.npy", (counts / (counts.max() or 1)).astype(np.float32))
    settings = {"half_life_days": half_life / 86400} if dataset.order == "timestamp" else {}
    return SourceEntry(kind="popular", settings=settings)


def write_trending(folder: Path, dataset: Dataset, now: float) -> SourceEntry:
    counts = faded_counts(dataset, TREND_HALF_LIFE)
    if dataset.order != "timestamp":  # only live events say what sold lately, so any of them goes ahead
        dataset = replace(
            dataset, events=dataset.events[came_live(dataset.events.time, dataset.events.key)], order="timestamp"
        )
        counts = counts / (2 * counts.max() or 1) + faded_counts(dataset, TREND_HALF_LIFE)
    folder.mkdir(parents=True)
    np.save(folder / "scores.npy", counts.astype(np.float32))
    return SourceEntry(kind="trending", serving={"since": min(last_event(dataset), now), "as_of": now})


def records_of(events: Events, dataset: Dataset) -> NDArray[np.void]:
    records = np.zeros(len(events), RECORD)
    records["time"], records["item"], records["kind"] = events.time, events.item, events.kind
    records["weight"], records["rating"] = events.strength / usual_strength(dataset), events.rating
    return records


def write_history(folder: Path, dataset: Dataset) -> None:
    """Every event and link, guests' too, so that a later training can go on from the release alone."""
    events = dataset.events
    Vocabulary.write(folder / "users", dataset.user_ids)
    Vocabulary.write(folder / "sessions", dataset.session_ids)
    (folder / "sign-ins.json").write_bytes(orjson.dumps(dataset.sign_ins))
    np.save(folder / "events.npy", records_of(events, dataset))
    np.save(folder / "offsets.npy", offsets_of(np.bincount(events.owner, minlength=dataset.owners)))
    np.save(folder / "baskets.npy", events.basket)
    if events.key.any():
        np.save(folder / "keys.npy", events.key)
    for relation, links in dataset.related.items():
        np.save(folder / f"related-{relation}.npy", links)


def write_tables(folder: Path, dataset: Dataset, export: Export) -> None:
    ItemIndex.write(folder, export.items.numpy())
    if export.users is not None:
        users = len(dataset.user_ids)
        edges = (liked_matrix(dataset)[:users] > 0).astype(np.float32)
        tables = {"users": export.users[:users].numpy(), "degrees": edges.sum(axis=1)}
        if export.fold is not None:
            np.save(folder / "fold.npy", export.fold.numpy())
            tables["sums"] = edges @ export.fold.numpy()
        for name, table in tables.items():
            np.save(folder / f"{name}.npy", np.concatenate([table, np.zeros((1, *table.shape[1:]))], dtype=np.float32))


def write_neural(folder: Path, dataset: Dataset, fitted: Fitted) -> SourceEntry:
    write_tables(folder, dataset, export := fitted.export)
    if export.network is not None:
        shapes = [(3, max(2, export.window)), (1, 1), (5, max(1, export.window // 2))]
        trials = [_inputs(export, queries, length) for queries, length in shapes]
        write_graph(
            folder / "encoder.onnx", export.network, trials, {"user": ["batch"], "history": ["batch", "length"]}
        )
    point = next(
        (point for point in fitted.curve[::-1] if "score" in point), fitted.curve[-1] if fitted.curve else None
    )
    serving = {"window": export.window, "shares": export.shares}
    return SourceEntry(
        kind="neural",
        serving=serving,
        settings=fitted.settings,
        scores=fitted.scores,
        seconds=fitted.seconds,
        epoch_seconds=point["seconds"] / point["epoch"] if point else None,
    )


def _inputs(export: Export, queries: int, length: int) -> dict[str, Tensor]:
    """Random, with more padding in each row than in the one before; in a larger batch the last is all padding."""
    random = torch.Generator().manual_seed(0)
    inputs = {}
    if export.users is not None:
        inputs["user"] = export.users[torch.randint(len(export.users), (queries,), generator=random)]
    if export.window:
        history = torch.randint(len(export.items), (queries, length), generator=random) + 1
        inputs["history"] = history * (torch.arange(length) >= torch.linspace(0, length, queries)[:, None])
    return inputs
