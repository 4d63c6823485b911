"""From a dataset to the sources `ex3` and `together` of a release."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.item_sets.schema import VECTORS_FILE, AttributeSchema
from endcap.item_sets.substitutes import Substitutes
from endcap.manifest import CONTENT, AlternativesServing, Gain, PrecomputedServing, SourceEntry
from endcap.retrieval.quantised import save_vectors
from endcap.sources import source_folder
from endcap.sources.alternatives import AlternativesSource
from endcap.sources.precomputed import ItemLists
from endcap.sources.relevance import ALTERNATIVE, RELATED
from endcap_models.ex3.config import EX3Config
from endcap_training.data.dataset import Dataset
from endcap_training.item_sets.alternatives import MAX_ALTERNATIVES, find_alternatives
from endcap_training.item_sets.attributes import AttributeTable, build_table
from endcap_training.item_sets.complements import find_complements
from endcap_training.item_sets.content import Content
from endcap_training.item_sets.head_items import HeadItems
from endcap_training.item_sets.liveness import find_liveness
from endcap_training.item_sets.pairs import Pairs, empty, entries, identity, to_lists
from endcap_training.item_sets.signals import Signals, SubstitutePairs
from endcap_training.item_sets.taste import fit_taste
from endcap_training.item_sets.trainer import EX3Trainer

TASK = "similar"
MAX_TYPE_CROSSING = 0.2  # an attribute is no product type if this share of the observed substitutes differ in it
# The head's size goes by the budget, since counting pairs can't be cut short. An item of a small head costs less.
MIN_HEAD_ITEMS = 3000
SMALL_HEAD_ITEMS = 20_000
MAX_HEAD_ITEMS = 200_000
SMALL_HEAD_ITEMS_PER_SECOND = 1000
HEAD_ITEMS_PER_SECOND = 300
# Of a larger log, a sample of the actors counts.
MIN_EVENTS = 5_000_000
MAX_EVENTS = 30_000_000
EVENTS_PER_SECOND = 50_000


class ItemSets(NamedTuple):
    entries: dict[str, SourceEntry]  # none if nothing relates any two items
    gains: dict[str, dict[str, Gain]]  # as in the manifest; none without held-out substitutes and attributes


class Preparation(NamedTuple):
    head: HeadItems
    signals: Signals  # of the head's items
    substitutes: SubstitutePairs
    table: AttributeTable  # of every item
    liveness: Floats


def fit_item_sets(
    release: Path,
    catalogue: Catalogue,
    dataset: Dataset,
    config: EX3Config,
    seed: int,
    seconds: float,
    progress: Progress,
) -> ItemSets:
    """`catalogue` is the release's, which is written already."""
    start = time.monotonic()
    trainer = EX3Trainer(config, np.random.default_rng(seed), start + seconds)
    bar = progress.add_task("ex3", total=4)
    head, signals, substitutes, table, liveness = _prepare(catalogue, dataset, trainer, seconds)
    content = signals.content
    if not (substitutes.pairs.nnz or content.vectors.size or signals.user_neighbours.nnz or dataset.related):
        progress.remove_task(bar)
        return ItemSets({}, {})
    progress.advance(bar)

    relevance, expect, method, validation = find_alternatives(signals, substitutes, trainer)
    progress.advance(bar)

    folder = source_folder(release, "ex3")
    # An item heads its own list, where it is hidden, so that it is found for an item of the tail whose proxy it is.
    lists = _item_lists(head, relevance + identity(signals.size))
    taste, taste_gain = fit_taste(catalogue, dataset, table, lists, trainer.random)
    source = AlternativesSource(AlternativesServing(text_share=content.text_share), lists, liveness, taste)
    source.save(folder)
    _make_schema(table, substitutes.observed).save(folder)
    if expect:
        expect.export(folder)
        save_vectors(folder / VECTORS_FILE, _append_row(expect.vectors, 0)[np.append(head.rows, -1)])
    used = {
        **config.model_dump(),
        "core_items": signals.size,
        "signal": substitutes.signal,
        "substitutes": substitutes.pairs.nnz,
        "relevance": method,
        "text_share": content.text_share,
        "expect_weight": validation.expect_weight,
        "stale_items": int(np.count_nonzero(liveness < 1)),
        "taste": taste_gain and {"used": taste is not None, **vars(taste_gain)},
        "attributes": [attribute.name for attribute in table.attributes if attribute.shown],
        "kinds": [table.attributes[column].name for column in table.type_columns],
    }
    scores = {} if validation.score is None else {TASK: validation.score}
    ex3 = SourceEntry(serving=source.serving, settings=used, scores=scores, seconds=time.monotonic() - start)
    progress.advance(bar)

    # With no attributes to go by, a guess at substitutes is as likely to have found complements.
    trusted = substitutes.pairs if substitutes.observed or content.vectors.size else empty(signals.size)
    together = _write_together(source_folder(release, "together"), head, signals, trusted, table.product_types())
    progress.advance(bar)
    gains = {TASK: {CONTENT: validation.gain}} if validation.gain else {}
    return ItemSets({"ex3": ex3, "together": together}, gains)


def _prepare(catalogue: Catalogue, dataset: Dataset, trainer: EX3Trainer, seconds: float) -> Preparation:
    config = trainer.config
    random = trainer.random
    table = build_table(dataset.attributes, len(dataset.item_ids), config)
    max_items = config.core_items or _affordable_items(seconds)
    head = HeadItems.select(dataset, table.product_types(), catalogue, max_items, random)
    liveness = find_liveness(dataset)
    content = Content(catalogue, head.items, liveness, random)
    signals = Signals(
        head.restrict(_affordable_events(dataset, seconds, random)), table.take(head.items), content, random
    )
    substitutes = signals.find_substitutes()
    if substitutes.observed and config.kinds is None:
        signals.table = _drop_crossed_types(signals.table, substitutes.pairs)
    return Preparation(head, signals, substitutes, replace(table, type_columns=signals.table.type_columns), liveness)


def _affordable_items(seconds: float) -> int:
    small_head = np.clip(seconds * SMALL_HEAD_ITEMS_PER_SECOND, MIN_HEAD_ITEMS, SMALL_HEAD_ITEMS)
    return int(np.clip(seconds * HEAD_ITEMS_PER_SECOND, small_head, MAX_HEAD_ITEMS))


def _affordable_events(dataset: Dataset, seconds: float, random: np.random.Generator) -> Dataset:
    max_events = np.clip(seconds * EVENTS_PER_SECOND, MIN_EVENTS, MAX_EVENTS)
    events = dataset.events
    if len(events) <= max_events:
        return dataset
    is_sampled = random.random(dataset.actors) < max_events / len(events)
    return replace(dataset, events=events[is_sampled[events.actor]])


def _drop_crossed_types(table: AttributeTable, substitutes: Pairs) -> AttributeTable:
    pivots, items, _ = entries(substitutes)
    diff = table.compare(pivots, items, table.type_columns)
    crossing = (diff.differs & (diff.overlap == 0)).mean(axis=0)
    kept = [column for column, share in zip(table.type_columns, crossing, strict=True) if share < MAX_TYPE_CROSSING]
    return replace(table, type_columns=kept)


def _make_schema(table: AttributeTable, observed: bool) -> AttributeSchema:
    product_type = table.type_columns[0] if table.type_columns else None
    category = table.type_columns[1] if len(table.type_columns) > 1 else None
    # An item of the stated type is an alternative unless it is stale. Shoppers' comparisons need no other ground.
    floor = 0 if observed else RELATED if table.type_columns else ALTERNATIVE
    return AttributeSchema(table.attributes, product_type, category, observed=observed, floor=floor)


def _write_together(
    folder: Path, head: HeadItems, signals: Signals, substitutes: Pairs, product_types: Ints
) -> SourceEntry:
    complements = find_complements(signals, substitutes)
    _item_lists(head, complements).save(folder)
    known_substitutes, _ = _catalogue_lists(head, substitutes, MAX_ALTERNATIVES)
    Substitutes.write(folder, known_substitutes, product_types)
    signal = signals.orders.signal if complements.nnz else None
    return SourceEntry(serving=PrecomputedServing(), settings={"signal": signal})


def _item_lists(head: HeadItems, scores: Pairs) -> ItemLists:
    items, values = _catalogue_lists(head, scores, MAX_ALTERNATIVES + 1)
    return ItemLists(np.append(head.rows, -1).astype(np.int32), items, values)


def _catalogue_lists(head: HeadItems, scores: Pairs, k: int) -> tuple[Ints, Floats]:
    """Each head item's best k by their indices in the whole catalogue, and a last row that is all padding."""
    rows, values = to_lists(scores, k)
    items = np.append(head.items, -1).astype(np.int32)
    return items[_append_row(rows, -1)], _append_row(values, 0)


def _append_row(table: NDArray[Any], value: int) -> NDArray[Any]:
    return np.pad(table, ((0, 1), (0, 0)), constant_values=value)
