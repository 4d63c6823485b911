"""From histories to each query's best eligible items, source after source."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.catalogue import Catalogue
from endcap.histories import Histories
from endcap.pipeline.exclusions import hidden
from endcap.pipeline.reasons import reasons_for
from endcap.pipeline.request import Options, Query, ScoredItem
from endcap.ranker.features import PROPOSALS
from endcap.release.release import Release
from endcap.retrieval.masks import BatchMask
from endcap.retrieval.topk import TopK, top_k_among
from endcap.sources.base import Scores


class Retrieval:
    """For queries that share their rules. Each source is asked at most once, however many lists are drawn."""

    def __init__(self, release: Release, options: Options, queries: Sequence[Query], histories: Histories) -> None:
        self._release, self._options, self._histories = release, options, histories
        self.chain = release.chain(options)
        self._scores: dict[str, Scores] = {}
        self._rows, self._items = hidden(release, options, queries, histories)
        self._among = _candidates(release.catalogue, queries) if options.among else None

    def picks(self, k: int, filters: tuple[str, ...]) -> list[list[ScoredItem]]:
        """Each query's best k, or all that qualify."""
        eligible = BatchMask(self._release.catalogue.select(filters), self._rows, self._items)
        lists = self._listed(self.chain[0], k, eligible)
        for name in self.chain[1:]:
            if all(len(picks) == k for picks in lists):
                break
            for picks, more in zip(lists, self._listed(name, k, eligible), strict=True):
                if len(picks) < k:
                    picks += _following(picks, more)[: k - len(picks)]
        return lists

    def reasons(self, row: int, query: Query, picks: list[ScoredItem]) -> list[dict[str, Any]]:
        """For one query's picks. Each suspected cause is left out in turn, and the list is scored again."""

        def rescore(histories: Histories, picks: list[ScoredItem]) -> tuple[Floats, Floats]:
            again = Retrieval(self._release, self._options, [query] * len(histories), histories)
            lists = again.picks(max(query.k, PROPOSALS), self._options.filters)
            found = [{item: score for item, score, source in each if source != "popular"} for each in lists]
            items = np.array([item for item, _, _ in picks])
            by_source = {
                source: again._scores_of(source).score_items(items) for source in {source for _, _, source in picks}
            }
            sourced = np.column_stack([by_source[source][:, place] for place, (_, _, source) in enumerate(picks)])
            if self.chain[0] != "auto":
                return sourced, sourced
            return np.array([[each.get(item, -np.inf) for item in items.tolist()] for each in found]), sourced

        return reasons_for(self._release, self._histories.only(row), picks, rescore)

    def _scores_of(self, name: str) -> Scores:
        if name not in self._scores:
            shares = dict(self._options.shares) if name == self.chain[0] else {}
            self._scores[name] = self._release.sources[name].score_batch(self._histories, shares)
        return self._scores[name]

    def _top(self, eligible: BatchMask, name: str, k: int) -> TopK:
        scores, new = self._scores_of(name), eligible.selection.new
        if self._among is not None:
            own = scores.score_items(self._among.clip(0))
            return eligible.top_k_per_query(np.where(own > scores.floor, self._among, -1), own, k)
        top = scores.top_k(k, eligible)
        if not len(new):
            return top
        more = eligible.top_k_subset(new, scores.score_items(new), k)
        return top_k_among(np.hstack((top.items, more.items)), np.hstack((top.scores, more.scores)), k)

    def _listed(self, name: str, k: int, eligible: BatchMask) -> list[list[ScoredItem]]:
        if name == "auto":
            ranker = self._release.rankers[self._options.task]
            (items, scores), origins = ranker.top_k(
                self._histories,
                k,
                eligible.selection.size if self._among is None else self._among.shape[1],
                self._scores_of,
                partial(self._top, eligible),
            )
            sources = ranker.origins[origins].ravel().tolist()
        else:
            items, scores = self._top(eligible, name, k)
            sources = [name] * items.size
        rounded = np.rint(scores * np.float64(1e6)) / 1e6
        picks = list(zip(items.ravel().tolist(), rounded.ravel().tolist(), sources, strict=True))
        found = (scores > -np.inf).sum(axis=1).tolist()
        return [picks[row * k : row * k + count] for row, count in enumerate(found)]


def _candidates(catalogue: Catalogue, queries: Sequence[Query]) -> Ints:
    """[queries, n] in ascending order, after a -1 for each that is unknown or missing."""
    items = np.full((len(queries), max(1, *(len(query.candidates) for query in queries))), -1)
    for row, query in zip(items, queries, strict=True):
        row[: len(query.candidates)] = list(map(catalogue.find, query.candidates))
    return np.sort(items)


def _following(picks: list[ScoredItem], more: list[ScoredItem]) -> list[ScoredItem]:
    """Those of `more` that aren't picked yet, with their scores moved down so that the list keeps falling."""
    taken = {item for item, _, _ in picks}
    more = [pick for pick in more if pick[0] not in taken]
    if not picks or not more or (excess := more[0][1] - picks[-1][1]) <= 0:
        return more
    return [(item, round(score - excess, 6), source) for item, score, source in more]
