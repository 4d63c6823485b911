"""The one step from what a user gave to the files that the reader takes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Protocol, TypeGuard

from endcap.errors import InputError
from endcap.scratch import scratch_folder
from endcap_training.data.local_file import LocalFile
from endcap_training.inputs import databases, file_queries, frames, https, s3
from endcap_training.inputs.urls import Url, resolve_variable, scheme_of
from endcap_training.reading import files
from endcap_training.reading.columns import EVENTS, ITEMS, RELATED, Role
from endcap_training.reading.options import ReadOptions


class ArrowTable(Protocol):
    """pandas, Polars and Arrow tables all have this."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Input = str | os.PathLike[str] | ArrowTable | Sequence[Mapping[str, Any]]
Inputs = Input | Sequence[Input] | None
Local = Path | LocalFile

QUERY_OPTIONS = {EVENTS.name: "--sql", ITEMS.name: "--items-sql", RELATED.name: "--related-sql"}


class LocalInputs(NamedTuple):
    events: list[Local]
    items: Local | None
    related: Local | None


@contextmanager
def local_inputs(events: Inputs, items: Inputs, related: Inputs, options: ReadOptions) -> Iterator[LocalInputs]:
    """The copies last as long as the block."""
    with scratch_folder() as scratch:
        copier = _Copier(options, scratch)
        event_inputs = _listed(events)
        catalogue = copier.one(items, ITEMS, options.items_sql, event_inputs)
        if catalogue is None and options.sql:
            catalogue = copier.catalogue_in_folder(event_inputs)
        yield LocalInputs(
            events=copier.local(event_inputs, EVENTS, options.sql),
            items=catalogue,
            related=copier.one(related, RELATED, options.related_sql, event_inputs),
        )


@contextmanager
def local_file(given: Inputs, option: str) -> Iterator[Local]:
    """One more source of events, with no query."""
    with scratch_folder() as scratch:
        inputs = _listed(given)
        found = [] if any(map(_is_database, inputs)) else _Copier(ReadOptions(), scratch).local(inputs, EVENTS, None)
        if len(found) != 1:
            raise InputError(f"--{option} must be one file, folder or table.")
        yield found[0]


def _listed(given: Any) -> list[Input]:
    if given is None:
        return []
    inputs = list(given) if isinstance(given, list | tuple) and not frames.is_records(given) else [given]
    return [resolve_variable(each) if isinstance(each, str) else each for each in inputs]


def _is_database(given: Input) -> TypeGuard[str]:
    return isinstance(given, str) and scheme_of(given) in databases.CURSORS


class _Copier:
    def __init__(self, options: ReadOptions, scratch: Path) -> None:
        self._options = options
        self._scratch = scratch
        self._downloads: dict[str, list[LocalFile]] = {}

    def one(self, given: Inputs, role: Role, query: str | None, event_inputs: list[Input]) -> Local | None:
        """With a query and no input of its own, it is read from where the events are."""
        inputs = [] if isinstance(given, str) and not given else _listed(given)
        found = self.local(inputs or (event_inputs if query else []), role, query)
        if len(found) > 1:
            raise InputError(f"--{role.name} stands for {len(found):,} sources. Give one file, folder or database.")
        return found[0] if found else None

    def catalogue_in_folder(self, event_inputs: list[Input]) -> Local | None:
        """The one that the reader would find, if it saw the folder and not a query's rows."""
        paths = [each for each in event_inputs if isinstance(each, str | os.PathLike) and not _is_database(each)]
        _, catalogue = files.events_and_items(self.local(paths, EVENTS, None), None)
        return catalogue[0] if catalogue else None

    def local(self, inputs: Sequence[Input], role: Role, query: str | None) -> list[Local]:
        urls = [Url.parse(each) for each in inputs if _is_database(each)]
        if urls and not query:
            raise InputError(
                f'{urls[0].name} is a database. Say which rows to read: {QUERY_OPTIONS[role.name]} "SELECT * FROM ...".'
            )
        found: list[Local] = [file for each in inputs if not _is_database(each) for file in self._files(each, role)]
        if not query:
            return found
        if urls:
            return [*found, *(databases.copy_query(url, query, self._new_folder()) for url in urls)]
        tables = [file for source in found for file in files.find(source)]
        return [file_queries.copy_query(tables, query, role, self._options, self._new_folder())]

    def _files(self, given: Input, role: Role) -> Sequence[Local]:
        if not isinstance(given, str | os.PathLike):
            return [frames.copy_table(given, role, self._new_folder())]
        text = os.fspath(given)
        if scheme_of(text) is None:
            return [Path(text)]
        if text not in self._downloads:
            self._downloads[text] = self._download(text)
        return self._downloads[text]

    def _download(self, url: str) -> list[LocalFile]:
        scheme = scheme_of(url)
        if scheme == "s3":
            return s3.download(url, self._new_folder())
        if scheme in ("https", "http"):
            return [https.download(Url.parse(url), self._new_folder())]
        raise InputError(f"Endcap reads s3://, https://, postgresql:// and mysql:// URLs, not {scheme}://.")

    def _new_folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))
