import tempfile

import pytest

from endcap_training.inputs.local_inputs import local_inputs
from endcap_training.reading import ReadOptions, read_dataset


@pytest.fixture(autouse=True)
def _no_copy_is_left(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())


@pytest.fixture
def read():
    def read(events=None, items=None, related=None, **options):
        options = ReadOptions(**options)
        with local_inputs(events, items, related, options) as files:
            return read_dataset(*files, options)

    return read


@pytest.fixture
def saved_at():
    """When a catalogue counts as saved."""

    def saved_at(items, **options):
        with local_inputs(None, items, None, ReadOptions(**options)) as files:
            return files.items.path.stat().st_mtime

    return saved_at
