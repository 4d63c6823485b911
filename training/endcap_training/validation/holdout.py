"""The ways of parting a log into what is trained on and what must be predicted. None parts the lines of an order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.errors import InputError
from endcap.events.event import session_actor, user_actor
from endcap.pipeline.request import TaskName
from endcap_training.data.dataset import Dataset, Events
from endcap_training.reading import ReadOptions, read_dataset


@dataclass(frozen=True)
class Holdout:
    """Actors and items are numbered as in `train`. Those that it doesn't know have higher numbers."""

    name: str
    train: Dataset
    test: Events
    task: TaskName = "recommend"
    live: Events | None = None  # happened after training, and reaches the engine as live events do
    excluded: Events | None = None  # these items are kept out of their actors' lists


def split(dataset: Dataset, name: str | None = None, share: float = 0.2, seed: int = 0) -> Holdout:
    """Hold out about `share` of the events or, for `leave-one-out`, each actor's last step."""
    events, name = dataset.events, name or _suitable(dataset)
    if not len(events):
        raise InputError("There are no events to hold out. Give an events file.")
    if name == "time" and dataset.ordering == "none":
        raise InputError("--split time needs a timestamp or a position column. Use --split random.")
    by_lot = name == "random" or dataset.ordering == "none"
    when = _one_for_each_order(events, np.random.default_rng(seed).random(len(events)) if by_lot else events.time)
    if name == "leave-one-out":
        return holding(dataset, name, _last_step(events, when), "recommend" if by_lot else "next_item")
    if name == "time" and dataset.ordering == "timestamp":
        return holding(dataset, name, when >= np.quantile(when, 1 - share, method="higher"))
    return holding(dataset, name, _last_share(events.actor, when, share))


def holding(dataset: Dataset, name: str, held: Bools, task: TaskName = "recommend") -> Holdout:
    """Hold these rows out. Items that only they tell of leave the catalogue, as a real training wouldn't have them."""
    known = np.zeros(len(dataset.item_ids), bool)
    for items in (dataset.events.item[~held], *dataset.related.values()):
        known[items] = True
    for attribute in dataset.attributes.keys() - {"available"}:
        known |= [value is not None for value in dataset.attributes[attribute]]
    numbers = np.argsort(np.argsort(~known, kind="stable")).astype(np.int32)
    events = replace(dataset.events, item=numbers[dataset.events.item])
    train = replace(
        dataset,
        events=events[~held],
        item_ids=list(compress(dataset.item_ids, known)),
        attributes={attribute: list(compress(values, known)) for attribute, values in dataset.attributes.items()},
        related={relation: numbers[links] for relation, links in dataset.related.items()},
    )
    return Holdout(name, train, events[held], task)


def with_test_file(train: Dataset, path: Path, options: ReadOptions) -> Holdout:
    """The file is read as the training events were: if they had no ratings, its own are ignored."""
    settled = {
        "columns": {},
        "remembered_columns": train.columns,
        "liked_from": -np.inf if train.liked_from is None else train.liked_from,
        "non_products": tuple(train.summary["non_products"]),
    }
    test = read_dataset([path], options=options.model_copy(update=settled))
    actors, items = _numbered(_actor_ids(test), _actor_ids(train)), _numbered(test.item_ids, train.item_ids)
    events = replace(test.events, actor=actors[test.events.actor], item=items[test.events.item])
    return Holdout("file", train, events[np.argsort(events.actor, kind="stable")])


def _actor_ids(dataset: Dataset) -> list[str]:
    """Empty for the guests who are known only by an order."""
    named = [*map(user_actor, dataset.user_ids), *map(session_actor, dataset.session_ids)]
    return named + [""] * (dataset.actors - len(named))


def _numbered(ids: Sequence[str], known: Sequence[str]) -> Ints:
    numbers = {text: number for number, text in enumerate(known) if text}
    return np.array([numbers.get(text, spare) for spare, text in enumerate(ids, len(known))], np.int64)


def _suitable(dataset: Dataset) -> str:
    if dataset.ordering == "none":
        return "random"
    # A guest is never seen again, so a cut in time would leave next to nobody to ask about.
    return "time" if 2 * np.sum(dataset.events.actor < len(dataset.user_ids)) > len(dataset.events) else "leave-one-out"


def _one_for_each_order(events: Events, when: Floats) -> Floats:
    """Give the lines of an order the value of its first."""
    _, first, order = np.unique(events.order, return_index=True, return_inverse=True)
    return np.where(events.order >= 0, when[first][order], when).astype(float)


def _last_share(actor: Ints, when: Floats, share: float) -> Bools:
    """Each actor's last rows, but never their first. `actor` is sorted."""
    _, starts, who, sizes = np.unique_all(actor)
    ordered = np.append(when[np.lexsort((when, actor))], np.inf)
    kept = np.rint((1 - share) * sizes).astype(int)
    cut = ordered[np.where(kept < sizes, starts + kept, -1)]
    held: Bools = (when >= cut[who]) & (when > ordered[starts][who])
    return held


def _last_step(events: Events, when: Floats) -> Bools:
    """Each actor's rows from their last liked one on, unless that is their first."""
    _, starts, who, _ = np.unique_all(events.actor)
    last = np.maximum.reduceat(np.where(events.weight > 0, when, -np.inf), starts)
    held: Bools = (when >= last[who]) & (last > np.minimum.reduceat(when, starts))[who]
    return held
