"""From a dataset to the sources `ex3` and `together` of a release."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
from pydantic import ValidationError
from rich.progress import Progress

from endcap.arrays import Floats, Ints, offsets_of
from endcap.errors import wrong_settings
from endcap.item_sets.explainer import SCHEME
from endcap.item_sets.grouping import Scheme
from endcap.item_sets.values import characters
from endcap.manifest import SourceEntry
from endcap.retrieval.index import ItemIndex
from endcap_models.ex3.config import EX3Config
from endcap_models.ex3.expect import Expect, ValueEncoder
from endcap_training.data.dataset import Dataset
from endcap_training.item_sets.alternatives import KEPT, alternatives, examples
from endcap_training.item_sets.attributes import Table, table_of
from endcap_training.item_sets.complements import complements
from endcap_training.item_sets.head_items import Head
from endcap_training.item_sets.pairs import Pairs, entries, itself, lists, nothing
from endcap_training.item_sets.signals import Signals
from endcap_training.item_sets.trainer import Learner
from endcap_training.neural.onnx_export import export_onnx

RESPECTED = 0.8  # an attribute names a kind only if this share of the observed substitutes agree on it
WEAKEST = 0.3  # with no kinds and no observed substitutes, only low relevance marks an item of another kind
# The core goes by the budget, since counting pairs can't be cut short. An item of a small core costs less.
SMALLEST_CORE, SMALL_CORE, LARGEST_CORE = 3000, 20_000, 200_000
SMALL_ITEMS_A_SECOND, ITEMS_A_SECOND = 1000, 300


def write_item_sets(
    release: Path, dataset: Dataset, settings: Mapping[str, Any], seed: int, seconds: float, progress: Progress
) -> dict[str, SourceEntry]:
    """The release has its catalogue already. There are no sources if nothing relates any two items."""
    start, size = time.monotonic(), len(dataset.item_ids)
    try:
        config = EX3Config(**settings)
    except ValidationError as error:
        raise wrong_settings("ex3", error) from error
    torch.manual_seed(seed)
    learner = Learner(config, np.random.default_rng(seed), start + seconds)
    task = progress.add_task("ex3", total=4)

    looks = ItemIndex(release / "likeness").vectors if (release / "likeness").exists() else np.zeros((size, 0), "f4")
    whole = table_of(dataset.attributes, size, config)
    least = np.clip(seconds * SMALL_ITEMS_A_SECOND, SMALLEST_CORE, SMALL_CORE)
    affordable = int(np.clip(seconds * ITEMS_A_SECOND, least, LARGEST_CORE))
    core = Head.of(dataset, whole.kind_numbers(), looks, config.core_items or affordable, learner.random)
    signals = Signals(core.within(dataset), whole.of(core.items), looks[core.items], learner.random)
    substitutes = signals.substitutes()
    if not (substitutes.pairs.nnz or signals.alike.nnz or signals.shared.nnz or dataset.related):
        progress.remove_task(task)
        return {}
    if substitutes.observed and config.kinds is None:
        signals.table = _with_respected_kinds(signals.table, substitutes.pairs)
    progress.advance(task)

    table, folder = signals.table, release / "sources/ex3"
    found = alternatives(signals, substitutes, learner)
    # An item heads its own list, where it is hidden, so that it is found for a new item that it stands in for.
    _write_lists(folder, core, found.relevance + itself(signals.size))
    progress.advance(task)

    kinds = dict(zip(("kind", "family"), table.kinds, strict=False))
    scheme = Scheme(table.attributes, **kinds, weakest=0 if kinds or substitutes.observed else WEAKEST)
    (folder / SCHEME).write_bytes(orjson.dumps(scheme._asdict(), default=list))
    if table.attributes:
        networks = learner.expect(table, found.vectors, *examples(signals, substitutes.pairs, found.relevance))
        _write_expect(folder, table, found.vectors, *networks)
        np.save(folder / "vectors.npy", np.pad(found.vectors, ((0, 1), (0, 0)))[np.append(core.rows, -1)])
    progress.advance(task)
    described = {
        **config.model_dump(),
        "core_items": signals.size,
        "signal": substitutes.signal,
        "substitutes": substitutes.pairs.nnz,
        "relevance": "learned" if found.learned else "blend",
        "attributes": [attribute.name for attribute in table.attributes if attribute.shown],
        "kinds": [table.attributes[column].name for column in table.kinds],
    }
    sources = {"ex3": SourceEntry(kind="related", settings=described, seconds=time.monotonic() - start)}

    # With no attributes to go by, a guess at substitutes is as likely to have found complements.
    replacing = substitutes.pairs if substitutes.observed or looks.size else nothing(signals.size)
    together = complements(signals, replacing)
    _write_lists(release / "sources/together", core, together)
    _write_substitutes(release / "sources/together", core, replacing, replace(whole, kinds=table.kinds).kind_numbers())
    sources["together"] = SourceEntry(kind="related", settings={"signal": signals.baskets[1] if together.nnz else None})
    progress.advance(task)
    return sources


def _with_respected_kinds(table: Table, substitutes: Pairs) -> Table:
    contrast = table.contrast(*entries(substitutes)[:2], table.kinds)
    crossing = (contrast.differs & (contrast.overlap == 0)).mean(axis=0)
    return replace(
        table, kinds=[kind for kind, share in zip(table.kinds, crossing, strict=True) if share < 1 - RESPECTED]
    )


def _lists(core: Head, scores: Pairs, k: int) -> tuple[Ints, Floats]:
    """In the catalogue's numbers, and with a last row that is all padding."""
    rows, values = lists(scores, k)
    items = np.append(core.items, -1).astype(np.int32)[np.pad(rows, ((0, 1), (0, 0)), constant_values=-1)]
    return items, np.pad(values, ((0, 1), (0, 0)))


def _write_lists(folder: Path, core: Head, scores: Pairs) -> None:
    folder.mkdir(parents=True)
    items, values = _lists(core, scores, KEPT + 1)
    np.save(folder / "items.npy", items)
    np.save(folder / "scores.npy", values)
    np.save(folder / "rows.npy", np.append(core.rows, -1).astype(np.int32))


def _write_substitutes(folder: Path, core: Head, substitutes: Pairs, kinds: Ints) -> None:
    np.save(folder / "substitutes.npy", _lists(core, substitutes, KEPT)[0])
    np.save(folder / "kinds.npy", kinds)
    np.save(folder / "members.npy", np.argsort(kinds, kind="stable"))
    np.save(folder / "offsets.npy", offsets_of(np.bincount(kinds)))


def _write_expect(folder: Path, table: Table, vectors: Floats, values: ValueEncoder, network: Expect) -> None:
    def inputs(candidates: int) -> dict[str, torch.Tensor]:
        items = np.arange(1 + candidates) % len(vectors)
        contrast = table.contrast(items[:1], items[1:])
        codes = values(torch.tensor(characters([table.spellings[number] for number in table.spelt[items].ravel()])))
        return {
            "vectors": torch.tensor(vectors[items]),
            "codes": codes.view(len(items), len(table.attributes), -1),
            "features": torch.tensor(contrast.features()),
            "present": torch.tensor(contrast.present),
        }

    spellings = [{"characters": torch.tensor(characters(texts))} for texts in (["12 oz", "é", "blue"], [""], ["x"])]
    export_onnx(folder / "values.onnx", values, spellings, {"characters": ["values", "length"]})
    dynamic = {"vectors": ["items"], "codes": ["items"], "features": ["candidates"], "present": ["candidates"]}
    export_onnx(folder / "expect.onnx", network, [inputs(41), inputs(1), inputs(30)], dynamic)
