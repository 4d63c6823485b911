"""The one reader behind `check`, `train` and `evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from endcap.arrays import Ints
from endcap.errors import InputError
from endcap_training.data.database import open_database
from endcap_training.data.dataset import Dataset, Value
from endcap_training.data.local_file import LocalFile
from endcap_training.reading import files
from endcap_training.reading.catalogue import RELATIONS, Catalogue, Links, read_catalogue, read_links
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.columns import EVENTS, ITEMS, RELATED
from endcap_training.reading.events import Log, conversions, read_log
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.rows import Rows
from endcap_training.reading.summary import summarise

DEFAULTS = ReadOptions()


def read_dataset(
    events: Sequence[Path | LocalFile],
    items: Path | LocalFile | None = None,
    related: Path | LocalFile | None = None,
    options: ReadOptions = DEFAULTS,
) -> Dataset:
    """Read files, folders or globs. Whatever is wrong with them raises `InputError` or is in the summary's notes."""
    event_files, item_files = files.events_and_items(events, items)
    related_files = files.find(related) if related else []
    if not event_files and not item_files:
        raise InputError("There is nothing to read. Give an events file, or a catalogue with --items.")
    with TemporaryDirectory(prefix="endcap-") as folder, open_database(folder) as db:
        scratch = Path(folder)
        event_rows = Rows(db, EVENTS, event_files, options, scratch, conversions(options))
        # A catalogue may have both `sku` and `product_id`. The one that the events use is the id.
        likely = {"items.item_id": event_rows.columns.get("item_id", "item_id")} | options.remembered_columns
        item_rows = Rows(db, ITEMS, item_files, options.model_copy(update={"remembered_columns": likely}), scratch)
        link_rows = Rows(db, RELATED, related_files, options, scratch)
        every_file = (event_rows, item_rows, link_rows)
        _check_given_columns(options.columns, every_file)
        if not event_rows.read and not item_rows.read:
            raise InputError(" ".join([*event_rows.notes, *item_rows.notes]))
        catalogue, links = read_catalogue(item_rows), read_links(link_rows)
        log = read_log(event_rows, catalogue.attributes.get("title", {}))

    item_ids = sorted(
        {*log.item_ids, *log.non_products, *catalogue.item_ids, *links.item.values, *links.related_item.values}
    )
    numbers = {item_id: number for number, item_id in enumerate(item_ids)}
    attributes = _attributes(item_ids, log, catalogue)
    dataset = Dataset(
        events=replace(log.events, item=_renumbered(Categorical(log.events.item, log.item_ids), numbers)),
        user_ids=log.user_ids,
        item_ids=item_ids,
        actors=log.actors,
        session_ids=log.session_ids,
        sign_ins=log.sign_ins,
        event_types=log.event_types,
        ordering=log.ordering,
        liked_from=log.liked_from,
        attributes=attributes,
        related=_related(links, numbers),
        columns=_mapping(options, every_file),
    )
    titles = attributes.get("title")
    non_products = {item_id: titles[numbers[item_id]] if titles else None for item_id in log.non_products}
    return replace(dataset, summary=summarise(dataset, log, catalogue.item_ids, non_products, every_file))


def _check_given_columns(columns: Mapping[str, str], every_file: Sequence[Rows]) -> None:
    """A misspelt `--column` mustn't pass just because another column has a usual name."""
    for column, name in columns.items():
        meant = [
            rows for rows in every_file if rows.tables and column.removeprefix(rows.role.prefix) in rows.role.aliases
        ]
        if name and meant and not any(rows.has_column(name) for rows in meant):
            table = meant[0].tables[0]
            raise InputError(
                f"--column {column}={name}: no file has a column {name!r}. "
                f"{table.name} has {', '.join(map(repr, table.header[:20]))}."
            )


def _mapping(options: ReadOptions, every_file: Sequence[Rows]) -> dict[str, str]:
    """The columns that were used and those that were ignored on request, for the next training to remember."""
    mapping: dict[str, str] = {}
    for rows in every_file:
        role = rows.role
        wishes = role.chosen(options.remembered_columns) | role.given(options.columns)
        ignored = {column: "" for column, name in wishes.items() if not name and rows.tables}
        mapping |= {
            role.prefix + ours: theirs for ours, theirs in (ignored | rows.columns).items() if ours in role.aliases
        }
    return mapping


def _renumbered(ids: Categorical, numbers: Mapping[str, int]) -> Ints:
    if len(ids.values) == len(numbers):
        return ids.codes
    return ids.spread([numbers[item_id] for item_id in ids.values], -1, np.int32)


def _attributes(item_ids: Sequence[str], log: Log, catalogue: Catalogue) -> dict[str, list[Value]]:
    """The items file wins over the order lines, which fill its gaps."""
    columns = {
        name: log.attributes.get(name, {}) | catalogue.attributes.get(name, {})
        for name in sorted(log.attributes.keys() | catalogue.attributes.keys())
    }
    # Marked rather than dropped, so that a live event can't bring them back as new items.
    if log.non_products:
        columns["available"] = columns.get("available", {}) | dict.fromkeys(log.non_products, False)
    return {
        name: [column.get(item_id, True if name == "available" else None) for item_id in item_ids]
        for name, column in columns.items()
    }


def _related(links: Links, numbers: Mapping[str, int]) -> dict[str, Ints]:
    pairs = _renumbered(links.item, numbers).astype(np.int64) << 32 | _renumbered(links.related_item, numbers)
    related = {relation: np.unique(pairs[links.relation == number]) for number, relation in enumerate(RELATIONS)}
    return {
        relation: np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF]).astype(np.int32)
        for relation, pairs in related.items()
        if len(pairs)
    }
