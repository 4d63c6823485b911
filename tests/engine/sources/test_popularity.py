"""The cached top items against a scan of every count."""

import numpy as np

from endcap.retrieval.masks import BatchMask, ItemMask
from endcap.sources.popularity import MAX_UPDATED, Counts, SharedScores


def test_the_top_follows_rising_counts_and_seldom_scans_the_catalogue(monkeypatch):
    random, size, nothing, scans = np.random.default_rng(0), 20_000, np.zeros(0, np.int64), []

    def highest(self, items, depth, highest=Counts._highest):
        scans.append(len(items) > 3 * MAX_UPDATED)
        return highest(self, items, depth)

    monkeypatch.setattr(Counts, "_highest", highest)
    plain = np.append(random.integers(0, 50, size), np.zeros(100))  # the last are new since the release
    counts = Counts(plain[:size].copy(), plain.max())
    selections = [ItemMask(random.random(len(plain)) < share, size) for share in (1, 0.05)]
    for _ in range(60):
        for item in random.integers(0, len(plain), 50).tolist():
            counts.add(item, amount := float(random.integers(0, 40)))
            plain[item] += amount
        for selection in (*selections, ItemMask(random.random(len(plain)) < 0.5, size)):
            top = SharedScores(counts, 1).top_k(10, BatchMask(selection, nothing, nothing))
            wanted = selection.items[np.argsort(-plain[selection.items], kind="stable")[:10]]
            assert top.items.tolist() == [wanted.tolist()]
    assert counts.score_items(np.arange(len(plain))).tolist() == (plain / plain.max()).astype(np.float32).tolist()
    assert sum(scans) == 3
