"""What a training takes over from the store and the last release: catalogue changes and erasures."""

import asyncio
from dataclasses import replace

import numpy as np

from endcap.catalogue import outranks
from endcap.changes import ERASED, Changes, Value
from endcap.columns import as_number, as_texts, type_of
from endcap.event import user_owner
from endcap.home import Home
from endcap.stores import open_store
from endcap_training.dataset import Dataset


def known_changes(home: Home, store_url: str | None) -> Changes:
    async def read() -> Changes:
        changes, store, stamp = home.carried_changes(), open_store(store_url, home.path), 0
        try:
            while page := await store.changes(stamp):
                changes.merge(page)
                stamp = page[-1].stamp
        finally:
            await store.close()
        return changes

    return asyncio.run(read())


def without_erased(dataset: Dataset, changes: Changes) -> Dataset:
    """Drop what erased users did before their erasure: everything, where the rows have no times."""
    if not changes.keys:
        return dataset
    erased_at = np.full(dataset.owners, -np.inf)
    erased_at[: len(dataset.user_ids)] = [changes.erased_at(user_owner(user)) or -np.inf for user in dataset.user_ids]
    events = dataset.events
    events = events[(events.time if dataset.order == "timestamp" else 0) > erased_at[events.owner]]
    kept = (erased_at == -np.inf) | (np.bincount(events.owner, minlength=dataset.owners) > 0)
    return replace(
        dataset,
        events=replace(events, owner=(np.cumsum(kept) - 1)[events.owner]),
        user_ids=[user for user, keep in zip(dataset.user_ids, kept, strict=False) if keep],
        owners=int(kept.sum()),
    )


def with_changes(dataset: Dataset, changes: Changes, items_saved: float) -> Dataset:
    """Let the models see the attributes as they are now. Items that no file names stay changes."""
    numbers = {item_id: number for number, item_id in enumerate(dataset.item_ids)}
    attributes = {name: list(values) for name, values in dataset.attributes.items()}
    types = {name: type_of(next((v for v in values if v is not None), "")) for name, values in attributes.items()}
    for change in changes.latest.values():
        if change.field != ERASED and (item := numbers.get(change.subject)) is not None:
            if change.field not in attributes:
                if change.value is None:
                    continue
                attributes[change.field], types[change.field] = [None] * len(numbers), type_of(change.value)
            if outranks(change, attributes[change.field][item], items_saved):
                attributes[change.field][item] = _as_type(change.value, types[change.field])
    return replace(dataset, attributes=attributes)


def _as_type(value: Value, kind: str) -> Value:
    if kind in ("text", "list"):
        return (as_texts(value) if kind == "list" else ", ".join(as_texts(value))) or None
    number = as_number(value)
    return None if np.isnan(number) else bool(number) if kind == "flag" else number
