"""Adds to a dataset the events that come from elsewhere: the archive, or the last release."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import repeat

import numpy as np

from endcap.arrays import Bools, Ints
from endcap.catalogue.columns import as_type, column_type
from endcap.events.weights import event_weight
from endcap_training.data.dataset import Dataset, Events
from endcap_training.reading import meaning
from endcap_training.reading.categorical import Categorical
from endcap_training.retraining.archive import ACTOR, Archive

# A guest's event is logged again when a login joins it to a user, and that copy is the one to keep.
ONCE = f"""CREATE TABLE live AS SELECT * FROM events
QUALIFY row_number() OVER (PARTITION BY key, {ACTOR} ORDER BY timestamp) = 1
    AND (user_id IS NOT NULL OR count(user_id) OVER (PARTITION BY key, session_id) = 0)"""

NAMED = {
    "user": "user_id",
    "session": "CASE WHEN user_id IS NULL THEN session_id END",
    "item": "item_id",
    "kind": "event_type",
    "basket": "order_id",
}


def with_live_events(dataset: Dataset, archive: Archive) -> Dataset:
    if not (files := archive.files()):
        return dataset
    with archive.opened(files) as db:
        db.execute(ONCE)
        names = {
            name: [
                text
                for (text,) in db.sql(f"SELECT DISTINCT {sql} AS v FROM live WHERE v IS NOT NULL ORDER BY v").fetchall()
            ]
            for name, sql in NAMED.items()
        }
        codes = ", ".join(
            f"if(({sql}) IS NULL, 0, dense_rank() OVER (ORDER BY {sql})) - 1 AS {name}" for name, sql in NAMED.items()
        )
        rows = db.sql(
            f"SELECT {codes}, timestamp, coalesce(rating, 'NaN') AS rating, ('0x' || key)::UBIGINT AS key FROM live"
        ).fetchnumpy()
    live = {name: np.asarray(column) for name, column in rows.items()}
    if not len(live["key"]):
        return dataset

    user_ids, old_users, new_users = _united(dataset.user_ids, names["user"])
    session_ids, old_sessions, new_sessions = _united(dataset.session_ids, names["session"])
    item_ids, old_items, new_items = _united(dataset.item_ids, names["item"])
    event_types, old_kinds, new_kinds = _united(dataset.event_types, names["kind"])
    named = len(user_ids) + len(session_ids)
    orders = dataset.actors - len(old_users) - len(old_sessions)
    old_actors = np.concatenate([old_users, len(user_ids) + old_sessions, named + np.arange(orders)])
    new_actors = np.concatenate([new_users, len(user_ids) + new_sessions])

    old = dataset.events
    old = replace(old, actor=old_actors[old.actor], item=old_items[old.item], event_type=old_kinds[old.event_type])
    strengths = np.array([event_weight(kind, None, None) for kind in names["kind"]])
    new = Events(
        actor=new_actors[np.where(live["user"] >= 0, live["user"], len(new_users) + live["session"])],
        item=new_items[live["item"]],
        time=live["timestamp"],
        order=np.where(live["basket"] >= 0, old.order.max(initial=-1) + 1 + live["basket"], -1),
        event_type=new_kinds[live["kind"]],
        rating=live["rating"].astype(np.float32),
        weight=strengths[live["kind"]].astype(np.float32),
        key=live["key"],
    )
    events = _joined(old, new, len(user_ids))
    counts = {
        "events": len(events),
        "users": len(user_ids),
        "items": len(item_ids),
        "live_events": len(events) - len(old),
    }
    joined = replace(
        _with_items(dataset, item_ids, old_items),
        events=events,
        user_ids=user_ids,
        session_ids=session_ids,
        actors=named + orders,
        event_types=event_types,
        ordering=dataset.ordering if len(old) else "timestamp",
        summary=dataset.summary | counts,
    )
    return with_liked_from(joined, dataset.liked_from)


def with_liked_from(dataset: Dataset, lowest: float | None) -> Dataset:
    """Judge every rating by the lowest that counts as liked. None takes it from the ratings' scale."""
    events = dataset.events
    if not len(rated := np.flatnonzero(~np.isnan(events.rating))):
        return replace(dataset, liked_from=lowest)
    values, codes = np.unique(events.rating[rated], return_inverse=True)
    ratings = Categorical(
        codes, [float(str(value)) for value in values]
    )  # as they were written, not as float32 has them
    lowest = meaning.liked_from(ratings) if lowest is None else lowest
    judged = meaning.strengths(Categorical(events.event_type[rated], list(dataset.event_types)), ratings, lowest)
    strength = events.weight.copy()
    # Under an unchanged threshold nothing is raised: a rated purchase may have been returned.
    strength[rated] = np.minimum(judged, strength[rated]) if lowest == dataset.liked_from else judged
    return replace(dataset, events=replace(events, weight=strength), liked_from=lowest)


def with_events_of(released: Dataset, catalogue: Dataset) -> Dataset:
    """A new catalogue, with the last release's events and, unless it has its own, links."""
    item_ids, old_items, new_items = _united(released.item_ids, catalogue.item_ids)
    old, new = _with_items(released, item_ids, old_items), _with_items(catalogue, item_ids, new_items)
    listed = np.isin(np.arange(len(item_ids)), new_items).tolist()
    attributes = {
        name: [
            ours if is_listed else as_type(theirs, kind)
            for is_listed, ours, theirs in zip(listed, column, old.attributes.get(name, repeat(None)), strict=False)
        ]
        for (name, column), kind in zip(new.attributes.items(), map(column_type, new.attributes.values()), strict=True)
    }
    return replace(
        old,
        events=replace(old.events, item=old_items[old.events.item]),
        attributes=old.attributes | attributes,
        related=new.related or old.related,
        columns=old.columns | new.columns,
        summary=old.summary | {"items": len(item_ids), "notes": new.summary["notes"]},
    )


def _with_items(dataset: Dataset, item_ids: list[str], numbers: Ints) -> Dataset:
    """The attributes and links, for a longer list of items in which the dataset's own have these numbers."""
    places = np.full(len(item_ids), -1)
    places[numbers] = np.arange(len(numbers))
    attributes = {
        name: [column[n] if n >= 0 else None for n in places.tolist()] for name, column in dataset.attributes.items()
    }
    related = {relation: numbers[links] for relation, links in dataset.related.items()}
    return replace(dataset, item_ids=item_ids, attributes=attributes, related=related)


def _united(old: Sequence[str], new: Sequence[str]) -> tuple[list[str], Ints, Ints]:
    """The sorted union, and where each of the old and of the new is in it."""
    union = sorted({*old, *new})
    numbers = {text: number for number, text in enumerate(union)}
    return (
        union,
        np.array([numbers[text] for text in old], np.int32),
        np.array([numbers[text] for text in new], np.int32),
    )


def _among(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> Bools:
    """Whether each row of these 64-bit columns is a row of those."""
    ours, theirs = (
        np.column_stack([column.view(np.uint64) for column in columns]).view(f"V{8 * len(columns)}")[:, 0]
        for columns in (these, those)
    )
    return np.isin(ours, theirs)


def _joined(old: Events, new: Events, users: int) -> Events:
    """Sorted, with each event once: by its actor and key, or else by actor, item, type and time.

    Where a guest and a user have one key, a login has joined the event to the user.
    """

    def keyed(events: Events) -> list[np.ndarray]:
        return [events.actor.astype(np.int64), events.key]

    def described(events: Events) -> list[np.ndarray]:
        return [column.astype(np.float64) for column in (events.actor, events.item, events.event_type, events.time)]

    old = old[(old.actor < users) | ~np.isin(old.key, new.key[new.actor < users])]
    new = new[(new.actor < users) | ~np.isin(new.key, old.key[old.actor < users])]
    # An event that came live was told apart by its key, so only the files' rows are matched by what they say.
    filed = old[(old.time >= new.time.min(initial=np.inf)) & ~np.isin(old.key, new.key)]
    new = new[~_among(keyed(new), keyed(old[old.key > 0])) & ~_among(described(new), described(filed))]
    events = Events(*(np.concatenate([getattr(old, f.name), getattr(new, f.name)]) for f in fields(Events)))
    return events[np.lexsort((events.item, events.order, events.time, events.actor))]
