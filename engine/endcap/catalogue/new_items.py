"""The items that have come since the release. No model knows them, so each is scored as its proxy item."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import count, islice
from typing import cast

import numpy as np

from endcap.arrays import Floats, Ints
from endcap.catalogue.content_vectors import ContentVectors
from endcap.events.changes import Value
from endcap.retrieval.masks import BatchMask, ItemMask

MATCHED_TOGETHER = 32  # reading their attributes' words holds the interpreter's lock for a few milliseconds

Attributes = Mapping[str, Value]


class NewItems:
    """Arrays are indexed by an item's row: its number less the release's count of items.

    A proxy item is the most alike, by attributes, of the items that had events. Finding it means a search of the
    whole catalogue, so an item whose attributes have changed waits in `unmatched` until `match` is called.
    """

    def __init__(self, content_vectors: ContentVectors | None, counts: Ints) -> None:
        self._content_vectors = content_vectors
        self._counts = counts
        self.ids: list[str] = []
        self.rows: dict[str, int] = {}
        self.proxy_items: Ints = np.zeros(0, np.int64)  # -1 for an item that has none
        width = content_vectors.index.vectors.shape[1] if content_vectors else 0
        self.vectors: Floats = np.zeros((0, width), np.float32)  # with room to spare
        self.unmatched: dict[int, int] = {}  # a row, and a ticket that tells this change from a later one
        self._tickets = count()

    def add(self, item_ids: list[str]) -> None:
        self.rows.update(zip(item_ids, count(len(self.ids))))
        self.ids += item_ids
        self.proxy_items = np.append(self.proxy_items, np.full(len(item_ids), -1))
        if len(self.ids) > len(self.vectors):
            larger = np.zeros((2 * len(self.ids), self.vectors.shape[1]), np.float32)
            larger[: len(self.vectors)] = self.vectors
            self.vectors = larger

    def mark_changed(self, row: int) -> None:
        if self._content_vectors:
            self.unmatched[row] = next(self._tickets)

    def match(self, attributes_of: Callable[[int], Attributes]) -> None:
        """Find the proxy item of every row that waits for one."""
        while tickets := self._next_tickets():
            self._keep(tickets, *self._search(list(map(attributes_of, tickets))))

    async def match_in_thread(self, attributes_of: Callable[[int], Attributes]) -> None:
        """As `match`, while the event loop goes on. An item that changes meanwhile is matched again."""
        while tickets := self._next_tickets():
            found = await asyncio.to_thread(self._search, list(map(attributes_of, tickets)))
            self._keep(tickets, *found)

    def _next_tickets(self) -> dict[int, int]:
        return dict(islice(reversed(self.unmatched.items()), MATCHED_TOGETHER))

    def _search(self, items: list[Attributes]) -> tuple[Floats, Ints]:
        """Each item's content vector and proxy item."""
        content_vectors = cast(ContentVectors, self._content_vectors)
        trained = (self._counts > 0) | ~self._counts.any()
        nothing = np.zeros(0, np.int64)
        eligible = BatchMask(ItemMask(trained, len(trained)), nothing, nothing)
        vectors = content_vectors.embed(items)
        nearest, similarity = content_vectors.index.top_k(vectors, 1, eligible)
        return vectors, np.where(similarity[:, 0] > 0, nearest[:, 0], -1)

    def _keep(self, tickets: Mapping[int, int], vectors: Floats, proxy_items: Ints) -> None:
        for index, (row, ticket) in enumerate(tickets.items()):
            if self.unmatched.get(row) == ticket:
                del self.unmatched[row]
                self.vectors[row] = vectors[index]
                self.proxy_items[row] = proxy_items[index]
