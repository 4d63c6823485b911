"""Writes the parts of a release, in the forms that the engine reads."""

import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson
import torch
from scipy import sparse
from torch import Tensor

from endcap.arrays import Floats, Ints, offsets_of
from endcap.index import EXACT_ITEMS, TRIALS, ItemIndex
from endcap.manifest import SourceEntry
from endcap.sources.counts import TREND_HALF_LIFE
from endcap.trained_events import came_live
from endcap.vocabulary import Vocabulary
from endcap_models.export import Export
from endcap_training.dataset import Dataset, Events
from endcap_training.fit import Fitted
from endcap_training.graphs import write_graph

MOST_VOTES = 3  # of one owner for one item
SHORTEST_HALF_LIFE = 14 * 24 * 3600
STEADY_EVENTS = 10_000  # a half-life spans at least this many, or a quiet shop's bestsellers would be noise


def last_event(dataset: Dataset) -> float:
    return float(dataset.events.time.max(initial=0)) if dataset.order == "timestamp" else 0.0


def liked_matrix(dataset: Dataset, half_life: float = math.inf) -> sparse.csr_array:
    """[owners, items] the summed weight of each owner's liked events, faded by their age where there are times."""
    events = dataset.events
    liked = events.strength > 0
    weights = events.strength[liked] / np.float32(dataset.usual_strength)
    if dataset.order == "timestamp" and half_life < math.inf:
        latest = min(last_event(dataset), time.time())  # one row dated next year mustn't fade all the others
        weights *= np.exp2(((events.time[liked] - latest).astype(np.float32) / float(half_life)).clip(-60, 0))
    offsets = offsets_of(np.bincount(events.owner[liked], minlength=dataset.owners))
    offsets = offsets.astype(sparse.get_index_dtype(maxval=len(weights)))  # or the items would be widened to match
    matrix = sparse.csr_array((weights, events.item[liked], offsets), (dataset.owners, len(dataset.item_ids)))
    matrix.sum_duplicates()
    return matrix


def faded_counts(dataset: Dataset, half_life: float) -> Floats:
    """One owner's repeats count less and less, so that no bot can make a bestseller."""
    liked = liked_matrix(dataset, half_life)
    liked.data = (np.log1p(liked.data) / math.log(2)).clip(max=MOST_VOTES)
    return np.bincount(liked.indices, liked.data, liked.shape[1]).astype(np.float64, copy=False)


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


def write_history(folder: Path, dataset: Dataset) -> None:
    """Every event and link, guests' too, so that a later training can go on from the release alone."""
    events = dataset.events
    Vocabulary.write(folder / "users", dataset.user_ids)
    Vocabulary.write(folder / "sessions", dataset.session_ids)
    (folder / "sign-ins.json").write_bytes(orjson.dumps(dataset.sign_ins))
    np.save(folder / "events.npy", dataset.records_of(events))
    np.save(folder / "offsets.npy", offsets_of(np.bincount(events.owner, minlength=dataset.owners)))
    np.save(folder / "baskets.npy", events.basket)
    if events.key.any():
        np.save(folder / "keys.npy", events.key)
    for relation, links in dataset.related.items():
        np.save(folder / f"related-{relation}.npy", links)


def write_tables(folder: Path, dataset: Dataset, export: Export, asked: Ints | None = None) -> None:
    """The users' tables end with a row of zeros. If it is known who will be `asked` about, only they get sums."""
    core, users = export.core, len(dataset.user_ids)

    def of_every_item(table: Tensor) -> Floats:
        return (core.widened(table) if core else table).numpy()

    fold = None if export.fold is None else of_every_item(export.fold)
    trials = _trials(dataset.events, export, fold) if len(dataset.item_ids) > EXACT_ITEMS else None
    leading = np.flatnonzero(core.item_rows >= 0) if core else None
    ItemIndex.write(folder, of_every_item(export.items), trials, leading)
    if export.users is None:
        return
    if core:
        np.save(folder / "users-rows.npy", np.append(core.user_rows[:users], -1).astype(np.int32))
    np.save(folder / "users.npy", np.pad(export.users[:users].numpy(), ((0, 1), (0, 0))))
    edges = liked_matrix(dataset)[:users].astype(np.float32, copy=False)
    edges.resize(users + 1, len(dataset.item_ids))
    edges.data.fill(1)
    np.save(folder / "degrees.npy", edges.sum(axis=1))
    if fold is None:
        return
    if asked is not None:
        kept, rows = np.append(asked[asked < users], users), np.full(users + 1, -1, np.int32)
        edges, rows[kept] = edges[kept], np.arange(len(kept))
        np.save(folder / "sums-rows.npy", rows)
    np.save(folder / "fold.npy", fold)
    np.save(folder / "sums.npy", edges @ fold)


@torch.no_grad()
def _trials(events: Events, export: Export, fold: Floats | None) -> Floats:
    """The queries of some owners as if they were new, for the index to learn how far it must search."""
    liked = np.flatnonzero(events.strength > 0)
    places = np.random.default_rng(0).integers(len(liked), size=(TRIALS, 1)) + np.arange(-(export.window or 50), 0) + 1
    rows = liked[places.clip(0)]
    own = events.owner[rows] == events.owner[rows[:, -1:]]
    inputs = []
    if fold is not None:
        sums = (fold[events.item[rows]] * own[..., None]).sum(axis=1)
        inputs.append(torch.tensor(sums / np.sqrt(own.sum(axis=1, keepdims=True)), dtype=torch.float32))
    elif export.users is not None:
        inputs.append(torch.zeros(TRIALS, export.users.shape[1]))
    if export.window:
        inputs.append(torch.tensor((events.item[rows] + 1) * own, dtype=torch.long))
    return np.asarray(export.network(*inputs) if export.network else inputs[0])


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
