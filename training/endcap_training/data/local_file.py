"""A file on this machine that holds rows from elsewhere."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class LocalFile:
    path: Path  # its suffix gives the format
    name: str  # what messages call it, such as "the events table" or a URL without its password
    partitions: tuple[tuple[str, str], ...] = ()  # the columns that its folders stand for, as in `date=2024-03-10`
