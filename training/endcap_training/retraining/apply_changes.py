"""What a training takes over from the last release and the store: catalogue changes and erasures."""

import time
from bisect import bisect_left
from dataclasses import replace
from itertools import compress

import numpy as np

from endcap.catalogue.catalogue import outranks
from endcap.catalogue.columns import as_type, column_type, type_of
from endcap.events.changes import ERASED, Changes
from endcap.events.event import MAX_SECONDS_AHEAD, session_actor, user_actor
from endcap.release.repository import ReleaseRepository
from endcap.stores.base import Store
from endcap_training.data.dataset import Dataset


async def known_changes(repository: ReleaseRepository, store: Store) -> Changes:
    changes, stamp = repository.saved_changes(), 0
    while page := await store.changes(stamp):
        changes.merge(page)
        stamp = page[-1].stamp
    return changes


def without_erased(dataset: Dataset, changes: Changes) -> Dataset:
    """Drop what erased users and their sessions did before their erasure: everything, where the rows have no times.

    A file doesn't say when a row arrived, so rows up to a day after the erasure go too, and any in the future.
    """
    if not changes.keys:
        return dataset
    named = [*map(user_actor, dataset.user_ids), *map(session_actor, dataset.session_ids)]
    erased_at = np.full(dataset.actors, -np.inf)
    erased_at[: len(named)] = [changes.erased_at(actor) or -np.inf for actor in named]
    sign_ins = {pair: changes.erased_at(user_actor(pair[1])) for pair in dataset.sign_ins}
    for (session_id, _), when in sign_ins.items():
        if when:
            actor = len(dataset.user_ids) + bisect_left(dataset.session_ids, session_id)
            erased_at[actor] = max(erased_at[actor], when)
    events = dataset.events
    times = np.where(events.time < time.time(), events.time, 0) if dataset.ordering == "timestamp" else 0
    events = events[times > erased_at[events.actor] + MAX_SECONDS_AHEAD]
    kept = (erased_at == -np.inf) | (np.bincount(events.actor, minlength=dataset.actors) > 0)
    user_ids = list(compress(dataset.user_ids, kept))
    return replace(
        dataset,
        events=replace(events, actor=(np.cumsum(kept) - 1)[events.actor]),
        user_ids=user_ids,
        session_ids=list(compress(dataset.session_ids, kept[len(dataset.user_ids) :])),
        sign_ins=[
            pair
            for pair in sign_ins
            if kept[len(dataset.user_ids) + bisect_left(dataset.session_ids, pair[0])] and not sign_ins[pair]
        ],
        actors=int(kept.sum()),
        summary=dataset.summary | {"events": len(events), "users": len(user_ids)},
    )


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
