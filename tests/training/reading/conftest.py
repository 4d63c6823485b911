from dataclasses import fields

import pytest

from endcap_training.reading import ReadOptions, read_dataset


@pytest.fixture
def write(tmp_path):
    def write(content, name="events.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    """Read files given as their contents."""

    def read(*events, items=None, related=None, **options):
        return read_dataset(
            [write(content, f"events{number or ''}.csv") for number, content in enumerate(events)],
            None if items is None else write(items, "items.csv"),
            None if related is None else write(related, "related.csv"),
            ReadOptions(**options),
        )

    return read


@pytest.fixture(scope="session")
def content():
    """All that training gets from a dataset, in a form that compares."""

    def content(dataset):
        events = {column.name: repr(getattr(dataset.events, column.name).tolist()) for column in fields(dataset.events)}
        names = ("user_ids", "item_ids", "actors", "event_types", "ordering", "liked_from", "attributes")
        return events | {name: getattr(dataset, name) for name in names}

    return content


@pytest.fixture(scope="session")
def events_of():
    """The events as sorted (user or None, item, type, whether it is positive)."""

    def events_of(dataset):
        events = dataset.events
        users = [*dataset.user_ids, *[None] * dataset.actors]
        rows = zip(events.actor, events.item, events.event_type, events.weight, strict=True)
        named = [(users[u], dataset.item_ids[i], dataset.event_types[t], bool(w)) for u, i, t, w in rows]
        return sorted(named, key=str)

    return events_of


@pytest.fixture(scope="session")
def items_of():
    """Item id -> its attributes."""

    def items_of(dataset):
        return {
            item_id: {name: column[index] for name, column in dataset.attributes.items() if column[index] is not None}
            for index, item_id in enumerate(dataset.item_ids)
        }

    return items_of
