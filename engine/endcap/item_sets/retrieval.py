"""What the one ranking path does differently for a query that starts from items."""

from collections.abc import Sequence

import numpy as np

from endcap.arrays import Ints
from endcap.errors import EndcapError, InputError, NotFoundError
from endcap.query import Query
from endcap.release import Release
from endcap.retrieval import Retrieval

ITEM_ROUTES = ("explain", "similar", "bought_together")


def refusal(release: Release, query: Query) -> EndcapError | None:
    """A cart may hold items that the catalogue doesn't know yet; a pivot must be known."""
    if query.rules.route == "explain" and release.explainer is None:
        return InputError("This release has no ex3, which /explain needs. Train with ex3 among the --models.")
    if query.rules.route != "bought_together" and release.catalogue.find(query.item_ids[0]) < 0:
        return NotFoundError(f"There is no item {query.item_ids[0]!r}.")
    return None


class CartRetrieval(Retrieval):
    """Also hides the substitutes of a cart's items, whichever source fills the list."""

    def _hidden(self, queries: Sequence[Query]) -> tuple[Ints, Ints]:
        rows, items = super()._hidden(queries)
        if self._release.substitutes is None:
            return rows, items
        more_rows, more_items = self._release.substitutes.of(self._histories)
        return np.append(rows, more_rows), np.append(items, more_items)
