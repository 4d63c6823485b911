"""Writes a fitted model into a release: its tables, its index and its graph."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from endcap.arrays import Floats, Ints
from endcap.manifest import EmbeddingServing, SourceEntry
from endcap.retrieval.index import EXACT_ITEMS, TRIALS, ItemIndex
from endcap_models.export import Export
from endcap_training.data.dataset import Dataset, Events
from endcap_training.data.matrices import positive_matrix
from endcap_training.neural.onnx_export import export_onnx
from endcap_training.sources.neural import Fitted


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
    edges = positive_matrix(dataset)[:users].astype(np.float32, copy=False)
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
    """The queries of some actors as if they were new, for the index to learn how far it must search."""
    positive = np.flatnonzero(events.weight > 0)
    places = (
        np.random.default_rng(0).integers(len(positive), size=(TRIALS, 1)) + np.arange(-(export.window or 50), 0) + 1
    )
    rows = positive[places.clip(0)]
    own = events.actor[rows] == events.actor[rows[:, -1:]]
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
        export_onnx(
            folder / "encoder.onnx", export.network, trials, {"user": ["batch"], "history": ["batch", "length"]}
        )
    point = next(
        (point for point in fitted.curve[::-1] if "score" in point), fitted.curve[-1] if fitted.curve else None
    )
    serving = EmbeddingServing(window=export.window, component_slices=export.shares)
    return SourceEntry(
        serving=serving,
        settings=fitted.settings,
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
