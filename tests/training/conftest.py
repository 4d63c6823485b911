import pytest

from endcap_training.reading import read_dataset
from harness import write_csv


@pytest.fixture
def log(tmp_path):
    """Reads rows, and perhaps a catalogue's, as a dataset."""

    def read(events, items=None):
        catalogue = write_csv(tmp_path / "items.csv", items) if items else None
        return read_dataset([write_csv(tmp_path / "events.csv", events)], catalogue)

    return read
