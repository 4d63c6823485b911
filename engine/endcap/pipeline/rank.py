"""The one ranking path: a batch of queries in, a batch of lists out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.errors import EndcapError, InputError, NotFoundError
from endcap.pipeline.candidates import Retrieval
from endcap.pipeline.request import LiveHistory, Options, Query, Result, ScoredItem
from endcap.pipeline.rerank import SlateBuilder, boosted, mmr, pool_size, scored_by_place
from endcap.pipeline.tasks import TASKS, UNORDERED_TASK
from endcap.release.release import Release
from endcap.sources.embedding import EmbeddingSource

PINNABLE = 50  # a pin chooses among so many, since the best may be placed already

Entry = dict[str, Any]


def rank(
    release: Release, queries: Sequence[Query], live_histories: Sequence[LiveHistory], degraded: bool = False
) -> list[Result | EndcapError]:
    """A query that can't be answered gets its error in its place, and leaves the others alone."""
    groups: dict[tuple[Options, int], list[int]] = defaultdict(list)
    answers: dict[int, Result | EndcapError] = {}
    for place, query in enumerate(queries):
        if refused := _refusal(release, query):
            answers[place] = refused
        else:
            groups[query.options, query.k].append(place)
    # Grouped by k too, since it sets how many candidates `auto` compares: no list may depend on its batch.
    for (options, k), places in groups.items():
        try:
            model, lists = _lists(
                release, options, k, [queries[n] for n in places], [live_histories[n] for n in places]
            )
            for place, items in zip(places, lists, strict=True):
                answers[place] = Result(items, model, release.id, degraded)
        except EndcapError as error:
            answers.update(dict.fromkeys(places, error))
    return [answers[place] for place in range(len(queries))]


def _refusal(release: Release, query: Query) -> EndcapError | None:
    """A cart may hold items that the catalogue doesn't know yet; a pivot must be known."""
    task = TASKS[query.options.task]
    needed = task.required_source
    if needed and needed not in release.sources:
        return InputError(
            f"This release has no {needed}, which {task.path} needs. Train with {needed} among the --models."
        )
    if task.starts_from == "pivot" and release.catalogue.find(query.item_ids[0]) < 0:
        return NotFoundError(f"There is no item {query.item_ids[0]!r}.")
    return None


def _lists(
    release: Release, options: Options, k: int, queries: list[Query], live_histories: list[LiveHistory]
) -> tuple[str, list[list[Entry]]]:
    """The model that answered, and each query's entries."""
    task = TASKS[options.task]
    if task.starts_from != "history":  # the given items are on the page already, which rules out their variants too
        queries = [query._replace(shown=(*query.shown, *query.item_ids)) for query in queries]
    histories = release.trained.histories(queries, live_histories)
    histories.task = options.task if task.targets else UNORDERED_TASK
    histories.live_counts = task.reads_live_counts
    retrieval = Retrieval(release, options, queries, histories)
    picks = _ranked(release, options, k, queries, retrieval)
    lists = _described(release.catalogue, options, queries, picks)
    for row, query in enumerate(queries) if options.reasons else ():
        for entry, reason in zip(lists[row], retrieval.reasons(row, query, picks[row]), strict=False):
            entry["reason"] = reason
    if options.layout and release.explainer:
        lists = list(map(release.explainer.groups, queries, picks, lists))
    return retrieval.chain[0], lists


def _ranked(
    release: Release, options: Options, k: int, queries: Sequence[Query], retrieval: Retrieval
) -> list[list[ScoredItem]]:
    catalogue, reorders = release.catalogue, options.boosts or options.pins or options.diversity
    if not reorders and not (options.variants == "one" and "group_id" in catalogue.columns):
        return retrieval.picks(k, options.filters)

    def page(row: int, picks: list[ScoredItem], deeper: int) -> list[ScoredItem]:
        if options.boosts:
            picks = boosted(picks, options.boosts, catalogue)
        if options.diversity:
            picks = mmr(picks, options.diversity, k * deeper, lambda items: _looks(release, items))
        pins = [(position, candidates[row]) for position, candidates in pinned]
        arranged = SlateBuilder(catalogue, options, queries[row].shown).arrange(picks, pins, k)
        return scored_by_place(arranged) if reorders else arranged

    by_position = sorted(options.pins, key=lambda pin: pin[1])
    pinned = [(position, retrieval.picks(PINNABLE, (*options.filters, filter))) for filter, position in by_position]
    pages: dict[int, list[ScoredItem]] = {}
    deeper = 1 if reorders else 2
    while len(pages) < len(queries):  # variants can take up so much of a pool that it must be drawn deeper
        size = pool_size(options, k) * deeper
        for row, pool in enumerate(retrieval.picks(size, options.filters)):
            if row not in pages and (len(filled := page(row, pool, deeper)) == k or len(pool) < size):
                pages[row] = filled
        deeper *= 4
    return [pages[row] for row in range(len(queries))]


def _looks(release: Release, items: Ints) -> Floats:
    """Unit vectors to tell items apart by: their attributes or, without any, a model's view of them."""
    model = next((source for source in release.sources.values() if isinstance(source, EmbeddingSource)), None)
    if release.catalogue.content_vectors or model is None:
        return release.catalogue.vectors(items)
    released = release.catalogue.as_released(items)
    vectors = model.index.vectors[released] * (released >= 0)[:, None]
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return unit


def _described(
    catalogue: Catalogue, options: Options, queries: list[Query], lists: list[list[ScoredItem]]
) -> list[list[Entry]]:
    id_of = catalogue.id_of
    columns = {name: catalogue.column(name) for name in options.fields}
    described: list[list[Entry]] = [
        [{"item_id": id_of(item), "score": score, "source": source} for item, score, source in picks] for picks in lists
    ]
    for query, entries in zip(queries, described, strict=True) if columns or options.among else ():
        if len(entries) < len(query.candidates):
            entries += _left_over(catalogue, query.candidates, entries)
        for entry in entries if columns else ():
            item = catalogue.find(entry["item_id"])
            entry["attributes"] = {name: column.get(item) if item >= 0 else None for name, column in columns.items()}
    return described


def _left_over(catalogue: Catalogue, among: Sequence[str], ranked: list[Entry]) -> list[Entry]:
    """The caller's items that weren't ranked, in the caller's order: those that rules ruled out, then the unknown,
    then the unavailable."""
    taken = {entry["item_id"] for entry in ranked}
    left: dict[str, list[str]] = {"ruled_out": [], "unknown": [], "unavailable": []}
    for item_id in among:
        if item_id not in taken:
            item = catalogue.find(item_id)
            left["unknown" if item < 0 else "ruled_out" if catalogue.is_available(item) else "unavailable"].append(
                item_id
            )
    score = min(0, ranked[-1]["score"]) if ranked else 0
    return [
        {"item_id": item_id, "score": score, "source": why} for why, item_ids in left.items() for item_id in item_ids
    ]
