"""The options that reorder a list. They work on ranks, so that they mean the same for every model."""

import math
from collections.abc import Sequence

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.pipeline.candidates import Retriever
from endcap.pipeline.request import Options, Query
from endcap.pipeline.results import Recommendations, Slates
from endcap.pipeline.steps import Steps
from endcap.pipeline.variants import TakenProducts, picks_one_variant, retrieve_products
from endcap.release.release import Release
from endcap.sources.embedding import EmbeddingSource

MIN_POOL = 100
MAX_POOL = 2000
MAX_DIVERSIFIED = 100  # diversity chooses this many places; later ones keep their order
PIN_CANDIDATES = 50  # a pin chooses among so many, since the best may be placed already


def pool_size(options: Options, k: int) -> int:
    """How far down a source's list the boosts and the diversity can reach."""
    if not (options.boosts or options.number_boosts or options.diversity):
        return k
    reach = math.prod(max(factor, 1 / factor) for _, factor in options.boosts)
    reach *= math.prod(max(factor, 1 / factor) ** 2 for _, factor in options.number_boosts)
    needed = max(MIN_POOL, 2 * k, math.ceil((k + 1) * reach))
    return max(k, min(MAX_POOL, needed))


def build_slates(retriever: Retriever, queries: Sequence[Query], size: int) -> Steps[Slates]:
    """Retrieve a pool of `size` items, reorder it by the boosts, and choose each list from it and the pins' items."""
    catalogue = retriever.release.catalogue
    options = queries[0].options
    k = queries[0].k
    reorders = bool(options.boosts or options.number_boosts or options.pins or options.diversity)
    if picks_one_variant(catalogue, options):
        pool = yield from retrieve_products(retriever, queries, size if reorders else 2 * size)
    elif reorders:
        pool = retriever.retrieve(size)
    else:
        return Slates(retriever.retrieve(k))

    factors = np.ones(pool.items.shape)
    for filter, factor in options.boosts:
        yield
        factors[catalogue.matching(filter)[pool.items]] *= factor
    for attribute, factor in options.number_boosts:
        yield
        factors *= factor ** _percentile_ranks(catalogue, attribute, pool.items)
    if options.boosts or options.number_boosts:
        order = _boosted_order(factors)
        pool = pool.take(order)
        factors = np.take_along_axis(factors, order, axis=1)

    pins = sorted(options.pins, key=lambda pin: pin[1])
    parts = [pool]
    for filter, _ in pins:
        yield
        selection = catalogue.select((*options.filters, filter))
        parts.append(retriever.retrieve(PIN_CANDIDATES, selection))
    candidates = Recommendations.side_by_side(parts) if pins else pool

    pool_width = pool.items.shape[1]
    columns = np.full((len(queries), k), -1)
    for row, query in enumerate(queries):
        if options.diversity:
            yield
        chosen = _choose(retriever.release, query, candidates.items[row], pool_width)
        columns[row, : len(chosen)] = chosen
    lists = candidates.take(columns)
    if not reorders:
        return Slates(lists)
    is_pinned = columns >= pool_width
    is_boosted = np.take_along_axis(factors, np.where(is_pinned, 0, columns), axis=1) > 1
    # The model's scores would no longer fall from first to last.
    reciprocal_ranks = np.where(columns >= 0, 1 / np.arange(1, k + 1), -np.inf)
    return Slates(lists._replace(scores=reciprocal_ranks), is_pinned, is_boosted & ~is_pinned)


def _percentile_ranks(catalogue: Catalogue, attribute: str, items: Ints) -> Floats:
    """[queries, n] from -1, for a row's lowest value of the attribute, to 1 for its highest. 0 without a value.

    They go by rank, so that neither the unit nor an outlier matters.
    """
    numbers = np.where(items >= 0, catalogue.numbers(attribute)[items], np.nan)
    ranks = np.zeros(items.shape)
    for row, values in zip(ranks, numbers, strict=True):
        has_value = ~np.isnan(values)
        ordered = np.sort(values[has_value])
        below = ordered.searchsorted(values[has_value], "left")
        above = len(ordered) - ordered.searchsorted(values[has_value], "right")
        row[has_value] = (below - above) / max(len(ordered) - 1, 1)
    return ranks


def _boosted_order(factors: Floats) -> Ints:
    """A factor divides the rank: with 2, the twentieth item goes ahead of the tenth."""
    ranks = np.arange(1, factors.shape[1] + 1)
    return np.lexsort((-factors, ranks / factors))


def _choose(release: Release, query: Query, items: Ints, pool_width: int) -> list[int]:
    """One query's list, as indices into `items`: its pool, followed by each pin's candidates, by position."""
    options = query.options
    products = TakenProducts(release.catalogue, query)
    pinned: dict[int, int] = {}  # by position, ascending
    for number, position in enumerate(sorted(position for _, position in options.pins)):
        free_position = max(position, max(pinned, default=0) + 1)
        start = pool_width + number * PIN_CANDIDATES
        if free_position <= query.k:
            for index in products.admit(items[start : start + PIN_CANDIDATES], 1):
                pinned[free_position] = start + index

    open_places = query.k - len(pinned)
    if options.diversity:
        distinct = np.array(products.admit(items[:pool_width], pool_width), np.int64)
        order = _mmr_order(_unit_vectors(release, items[distinct]), options.diversity, open_places)
        chosen: list[int] = distinct[order[:open_places]].tolist()
    else:
        chosen = products.admit(items[:pool_width], open_places)
    for position, index in pinned.items():
        chosen.insert(position - 1, index)
    return chosen


def _mmr_order(vectors: Floats, diversity: float, k: int) -> list[int]:
    """Maximal marginal relevance: each place goes to the best trade of rank against similarity to those above it."""
    relevance = (1 - diversity) / np.sqrt(np.arange(1, len(vectors) + 1))
    max_similarity = np.zeros(len(vectors))
    order = []
    for _ in range(min(k, len(vectors), MAX_DIVERSIFIED)):
        best = int(np.argmax(relevance - diversity * max_similarity))
        order.append(best)
        relevance[best] = -np.inf
        max_similarity = np.maximum(max_similarity, vectors @ vectors[best])
    return [*order, *np.flatnonzero(relevance > -np.inf).tolist()]


def _unit_vectors(release: Release, items: Ints) -> Floats:
    """To tell items apart by: their attributes or, without any, a model's embeddings."""
    model = next((source for source in release.sources.values() if isinstance(source, EmbeddingSource)), None)
    if release.catalogue.content_vectors or model is None:
        return release.catalogue.vectors(items)
    released = release.catalogue.as_released(items)
    vectors = model.index.vectors[released] * (released >= 0)[:, None]
    unit_vectors: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return unit_vectors
