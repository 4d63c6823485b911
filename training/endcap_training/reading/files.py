"""From the paths that a user typed to files, and from a file to its text."""

import bz2
import glob
import gzip
import io
import lzma
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

import chardet

from endcap.errors import InputError

PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TEXT = {".csv", ".tsv", ".txt", ".dat"}
JSON = {".json", ".jsonl", ".ndjson"}
PARQUET = {".parquet", ".pq"}
WORKBOOK = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}

# What MovieLens, Amazon Personalize and Endcap's own docs call the files of a folder.
EVENTS_STEMS = ("u.data", "ratings", "interactions", "events")
ITEMS_STEMS = ("u.item", "movies", "items")

# Only these can be told apart reliably: left free, the detector took Latin-1 ISBNs for Thai.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DETECTION_BYTES = 8 << 20


def unpacked_name(path: Path) -> Path:
    name = Path(path.name.lower())
    return name.with_suffix("") if name.suffix in PACKED else name


def is_data(path: Path) -> bool:
    return unpacked_name(path).suffix in TEXT | JSON | PARQUET | WORKBOOK


def stem(path: Path) -> str:
    return unpacked_name(path).stem if is_data(path) else unpacked_name(path).name


def find(path: Path, stems: Sequence[str] = ()) -> list[Path]:
    """The files that a path, a glob or a folder stands for. In a folder, files with one of `stems` win."""
    if path.is_file():
        return [path]
    if path.is_dir():
        found = named(path, stems) or [
            file for file in path.rglob("*") if file.is_file() and is_data(file) and file.name[0] not in "._~"
        ]
    else:
        found = [Path(match) for match in glob.glob(str(path.expanduser()), recursive=True)]  # noqa: PTH207
        found = [file for match in found if match != path for file in find(match, stems)]
    if not found:
        raise InputError(f"{path} holds no data files." if path.is_dir() else f"There is no file {path}.")
    return sorted(set(found))


def named(folder: Path, stems: Sequence[str]) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and stem(file) in stems)


def events_and_items(events: Sequence[Path], items: Path | None) -> tuple[list[Path], list[Path]]:
    """The events files, each once, and the items files: `items`, or else the catalogue of a folder in `events`."""
    catalogue = (
        find(items, ITEMS_STEMS)
        if items
        else [file for path in events if path.is_dir() for file in named(path, ITEMS_STEMS)]
    )
    logs = {file.resolve(): file for path in events for file in find(path, EVENTS_STEMS)}
    if len(logs) > 1 or not items:
        for file in catalogue:
            logs.pop(file.resolve(), None)
    return list(logs.values()), catalogue


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """The file unpacked and decoded, with every line ending in `\\n`."""
    raw: IO[bytes]
    with PACKED.get(path.suffix.lower(), open)(path, "rb") as raw:
        head = raw.read(DETECTION_BYTES)
        raw.seek(0)
        encoding = encoding or chardet.detect(head, max_bytes=DETECTION_BYTES, include_encodings=ENCODINGS)["encoding"]
        with io.TextIOWrapper(raw, "utf-8" if encoding in (None, "ascii") else encoding) as text:
            yield text
