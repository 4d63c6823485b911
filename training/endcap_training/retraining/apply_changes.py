"""What a training takes over from the last release and the store: catalogue changes and erasures."""

from dataclasses import replace

from endcap.catalogue.catalogue import outranks
from endcap.catalogue.columns import as_type, column_type, type_of
from endcap.events.changes import ERASED, Changes
from endcap.release.repository import ReleaseRepository
from endcap.stores.base import Store
from endcap_training.data.dataset import Dataset


async def known_changes(repository: ReleaseRepository, store: Store) -> Changes:
    changes, version = repository.saved_changes(), 0
    while page := await store.changes(version):
        changes.merge(page)
        version = page[-1].version
    return changes


def with_changes(dataset: Dataset, changes: Changes, items_saved: float) -> Dataset:
    """Let the models see the attributes as they are now. Items that no file names stay changes."""
    numbers = {item_id: number for number, item_id in enumerate(dataset.item_ids)}
    attributes = {name: list(values) for name, values in dataset.attributes.items()}
    types = {name: column_type(values) for name, values in attributes.items()}
    for change in changes.latest.values():
        if change.field != ERASED and (item := numbers.get(change.subject)) is not None:
            if change.field not in attributes:
                if change.value is None:
                    continue
                attributes[change.field], types[change.field] = [None] * len(numbers), type_of(change.value)
            if outranks(change, attributes[change.field][item], items_saved):
                attributes[change.field][item] = as_type(change.value, types[change.field])
    return replace(dataset, attributes=attributes)
