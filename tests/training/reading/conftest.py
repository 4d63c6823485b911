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
